#include "fs/entry.h"

#include <fcntl.h>

#include "fs/listing.h"

namespace hoststate::fs {
namespace {

Result<Entry> openParentOn(const std::string& path, int64_t mountId, const char* syscall) {
  Result<Entry> entry = openParent(path);
  if (!entry) return entry;
  const Status placed = requireMount(entry->directory, mountId, syscall, path);
  if (placed) return entry;
  // The parent of that mount's own root lies elsewhere too.
  const Fd existing(
      openat(entry->directory.get(), entry->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  return existing ? Failure{EEXIST, syscall, path} : placed.failure();
}

}  // namespace

std::string identityOf(const struct stat& status) {
  return std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino) + ":" +
         std::to_string(status.st_mode >> 12);
}

Result<Inspection> inspect(const std::string& path, bool lastMayBeLink, bool askFilesystem) {
  const Result<Fd> fd = openPath(path, lastMayBeLink);
  if (!fd) return fd.failure();
  Inspection inspection{};
  if (askFilesystem && fstatfs(fd->get(), &inspection.filesystem.emplace()) < 0) {
    return lastFailure("statfs", path);
  }
  if (fstat(fd->get(), &inspection.status) < 0) return lastFailure("stat", path);
  return inspection;
}

Status setAttributes(const Fd& fd, const Attributes& attributes, const std::string& path) {
  if ((attributes.uid >= 0 || attributes.gid >= 0) &&
      fchownat(fd.get(), "", static_cast<uid_t>(attributes.uid), static_cast<gid_t>(attributes.gid),
               AT_EMPTY_PATH) < 0) {
    return lastFailure("chown", path);
  }
  // fchmod refuses an O_PATH fd.
  if (attributes.mode >= 0 && chmod(fd.procPath().c_str(), attributes.mode) < 0) {
    return lastFailure("chmod", path);
  }
  return Done{};
}

Status setAttributes(const std::string& path, const std::string& identity,
                     const Attributes& attributes) {
  const Result<Opened> opened = withStatus(openPath(path), path);
  if (!opened) return opened.failure();
  if (identityOf(opened->status) != identity) return changedMeanwhile("chmod", path);
  return setAttributes(opened->fd, attributes, path);
}

Status makeDirectory(const std::string& path, const Attributes& attributes, int64_t mountId) {
  const Result<Entry> entry = openParentOn(path, mountId, "mkdir");
  if (!entry) return entry.failure();
  const int parent = entry->directory.get();
  const char* name = entry->name.c_str();
  if (mkdirat(parent, name, attributes.mode >= 0 ? 0700 : 0777) < 0) {
    return lastFailure("mkdir", path);
  }
  if (!attributes.any()) return Done{};
  const Fd made(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!made) return changedMeanwhile("mkdir", path);
  Status set = setAttributes(made, attributes, path);
  if (!set) unlinkat(parent, name, AT_REMOVEDIR);
  return set;
}

Status makeFile(const std::string& path, int64_t mountId) {
  const Result<Entry> entry = openParentOn(path, mountId, "open");
  if (!entry) return entry.failure();
  const Fd made(openat(entry->directory.get(), entry->name.c_str(),
                       O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!made) return lastFailure("open", path);
  return Done{};
}

Status removeEntry(const std::string& path, bool isDirectory) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return entry.failure();
  if (unlinkat(entry->directory.get(), entry->name.c_str(), isDirectory ? AT_REMOVEDIR : 0) < 0) {
    return lastFailure(isDirectory ? "rmdir" : "unlink", path);
  }
  return Done{};
}

Result<bool> isEmptyDirectory(const std::string& path) {
  const Result<Fd> fd = openPath(path);
  if (!fd) return fd.failure();
  Result<Listing> listing = Listing::open(fd->get(), ".", path);
  if (!listing) return listing.failure();
  if (listing->next() != nullptr) return false;
  if (errno != 0) return lastFailure("readdir", path);
  return true;
}

}  // namespace hoststate::fs
