#include "fs/entry.h"

#include <fcntl.h>
#include <limits.h>

#include "base/pool.h"
#include "base/syscalls.h"
#include "fs/label.h"
#include "fs/listing.h"

namespace hoststate::fs {
namespace {

Result<Entry> openParentOn(const std::string& path, int64_t mountId, const char* syscall) {
  Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  const Status placed = requireMount(entry->directory, mountId, syscall, path);
  if (placed) return entry;
  // The parent of that mount's own root lies elsewhere too.
  const Fd existing(
      openat(entry->directory.get(), entry->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  return existing ? Failure{EEXIST, syscall, path} : placed.failure();
}

// A filesystem gives a freed inode number to the next file at once, but never its file handle.
// Empty where the filesystem or a seccomp filter gives none.
std::string handleOf(const Fd& fd) {
  // AT_HANDLE_FID, from Linux 6.5, asks for one that need only tell files apart.
  constexpr int kHandleFid = 0x200;
  struct {
    uint32_t length;
    int type;
    unsigned char bytes[128];
  } handle;
  const auto ask = [&](int flags) {
    int mountId;
    handle.length = sizeof handle.bytes;
    return callKernel(Syscall::kNameToHandleAt, fd.get(), "", &handle, &mountId,
                      AT_EMPTY_PATH | flags);
  };
  if (ask(kHandleFid) < 0 && (errno != EINVAL || ask(0) < 0)) return {};
  std::string text;
  for (uint32_t i = 0; i < handle.length; ++i) {
    for (const int shift : {4, 0}) text += "0123456789abcdef"[(handle.bytes[i] >> shift) & 15];
  }
  return text;
}

std::string textOf(const timespec& time) {
  return std::to_string(time.tv_sec) + "." + std::to_string(time.tv_nsec);
}

Result<Opened> makeDirectoryIn(const Fd& parent, const std::string& name,
                               const Attributes& attributes, const std::string& path,
                               Progress& progress) {
  if (isCancelled()) return Failure{ECANCELED, "mkdir", path};
  const bool changesOwner = attributes.uid >= 0 || attributes.gid >= 0;
  const mode_t mode = attributes.mode < 0 ? 0777 : changesOwner ? 0700 : attributes.mode & 01777;
  const auto create = [&] { return mkdirat(parent.get(), name.c_str(), mode); };
  if (createLabelled(parent, path, S_IFDIR, create) < 0)
    return lastFailureIn(parent, "mkdir", path);
  ++progress.entries;
  Fd made(openat(parent.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!made) return lostSight(lastFailure("open", path));
  if (attributes.any()) {
    if (!isOnSameMount(made, parent)) return changedMeanwhile("mkdir", path);
    if (Status set = setAttributes(made, attributes, path); !set) {
      if (unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) == 0) --progress.entries;
      return set.failure();
    }
  }
  return withStatus(std::move(made), path);
}

// The directories that one call has made. Unless it succeeds, those that are empty go again.
struct MadeSoFar {
  Progress& progress;
  std::vector<Entry> entries = {};

  ~MadeSoFar() {
    for (auto at = entries.rbegin(); at != entries.rend(); ++at) {
      if (unlinkat(at->directory.get(), at->name.c_str(), AT_REMOVEDIR) == 0) --progress.entries;
    }
  }
};

Inspection describe(const Fd& fd, const struct stat& status) {
  const std::string identity = std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino) +
                               ":" + std::to_string(status.st_mode >> 12) + ":" + handleOf(fd);
  const std::string version =
      std::to_string(status.st_size) + ":" + textOf(status.st_mtim) + ":" + textOf(status.st_ctim);
  return {status, {identity, version}, std::nullopt};
}

}  // namespace

Inspection describe(const Opened& entry) { return describe(entry.fd, entry.status); }

Status requireSeen(const Opened& entry, const Seen& seen, const char* syscall,
                   const std::string& path) {
  if (Status placed = requireMount(entry.fd, seen.mountId, syscall, path); !placed) return placed;
  const Seen now = describe(entry).seen;
  if (!seen.identity.empty() && now.identity != seen.identity) {
    return changedMeanwhile(syscall, path);
  }
  if (!seen.version.empty() && now.version != seen.version) {
    return changedMeanwhile(syscall, path, "it changed after it was looked at");
  }
  return Done{};
}

Failure lostSight(Failure failure) {
  if (failure.code == ENOENT || failure.code == ENOTDIR) failure.raced = true;
  return failure;
}

Failure lastFailureIn(const Fd& directory, const char* syscall, const std::string& path) {
  Failure failure = lastFailure(syscall, path);
  struct stat status;
  failure.raced =
      failure.code == ENOENT && fstat(directory.get(), &status) == 0 && status.st_nlink == 0;
  return failure;
}

Result<Inspection> inspect(const Result<Fd>& fd, const std::string& path, bool askFilesystem) {
  if (!fd) return fd.failure();
  std::optional<struct statfs> filesystem;
  if (askFilesystem && fstatfs(fd->get(), &filesystem.emplace()) < 0) {
    return lastFailure("statfs", path);
  }
  struct stat status;
  if (fstat(fd->get(), &status) < 0) return lastFailure("stat", path);
  Inspection inspection = describe(*fd, status);
  inspection.filesystem = filesystem;
  if (S_ISLNK(status.st_mode)) {
    char target[PATH_MAX];
    const ssize_t length = readlinkat(fd->get(), "", target, sizeof target);
    if (length < 0) return lastFailure("readlink", path);
    inspection.linkTarget.assign(target, length);
  }
  return inspection;
}

Status setAttributes(const Fd& fd, const Attributes& attributes, const std::string& path,
                     Progress* progress) {
  if (attributes.uid >= 0 || attributes.gid >= 0) {
    if (!isAllowed(Syscall::kFchownat) ||
        fchownat(fd.get(), "", static_cast<uid_t>(attributes.uid),
                 static_cast<gid_t>(attributes.gid), AT_EMPTY_PATH) < 0) {
      return lastFailure("chown", path);
    }
    if (progress) progress->owner = true;
  }
  if (attributes.mode >= 0) {
    // fchmod refuses an O_PATH fd.
    if (chmod(fd.procPath().c_str(), attributes.mode) < 0) return lastFailure("chmod", path);
    if (progress) progress->mode = true;
  }
  return Done{};
}

Status setAttributes(const std::string& path, const Seen& seen, const Attributes& attributes,
                     Progress& progress) {
  const Result<Opened> opened = withStatus(openPath(path), path);
  if (!opened) return lostSight(opened.failure());
  if (Status same = requireSeen(*opened, seen, "chmod", path); !same) return same;
  if (isCancelled()) return Failure{ECANCELED, "chmod", path};
  return setAttributes(opened->fd, attributes, path, &progress);
}

Status makeDirectory(const std::string& path, const Attributes& attributes, int64_t mountId,
                     Progress& progress) {
  const Result<Entry> entry = openParentOn(path, mountId, "mkdir");
  if (!entry) return entry.failure();
  const Result<Opened> made =
      makeDirectoryIn(entry->directory, entry->name, attributes, path, progress);
  return made ? Status(Done{}) : made.failure();
}

Result<std::vector<Made>> makeDirectories(const std::string& path, const Attributes& attributes,
                                          int64_t mountId, Progress& progress) {
  std::vector<Made> made;
  const Result<Fd> existing = openPath(path, true);
  if (existing) return made;
  if (existing.failure().code != ENOENT) return existing.failure();
  const std::string& missing = existing.failure().path;
  Result<Entry> first = openParent(missing);
  if (!first) return lostSight(first.failure());

  Fd parent = std::move(first->directory);
  MadeSoFar undo{progress};
  for (size_t start = missing.rfind('/') + 1; start < path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string name = path.substr(start, end - start);
    const std::string reached = path.substr(0, end);
    start = end + 1;
    if (name == "..") return existing.failure();
    if (Status placed = requireMount(parent, mountId, "mkdir", reached); !placed) {
      return placed.failure();
    }
    const uint64_t before = progress.entries;
    Result<Opened> next = makeDirectoryIn(parent, name, attributes, reached, progress);
    if (progress.entries > before) undo.entries.push_back({std::move(parent), name});
    if (next) {
      made.push_back({reached, describe(*next)});
      parent = std::move(next->fd);
      continue;
    }
    if (next.failure().code != EEXIST) return next.failure();
    // Someone else was quicker.
    Result<Fd> theirs = openPath(reached);
    if (!theirs) return lostSight(theirs.failure());
    parent = std::move(*theirs);
  }
  undo.entries.clear();
  return made;
}

Result<Inspection> makeFile(const std::string& path, int64_t mountId) {
  const Result<Entry> entry = openParentOn(path, mountId, "open");
  if (!entry) return entry.failure();
  Fd fd(createLabelled(entry->directory, path, S_IFREG, [&] {
    return openat(entry->directory.get(), entry->name.c_str(),
                  O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  }));
  if (!fd) return lastFailureIn(entry->directory, "open", path);
  const Result<Opened> made = withStatus(std::move(fd), path);
  if (!made) return made.failure();
  return describe(*made);
}

Result<std::vector<std::string>> listDirectory(const std::string& path, size_t most) {
  const Result<Fd> fd = openPath(path);
  if (!fd) return fd.failure();
  Result<Listing> listing = Listing::open(fd->get(), ".", path);
  if (!listing) return listing.failure();
  std::vector<std::string> names;
  for (const char* name; names.size() < most && (name = listing->next());) names.push_back(name);
  if (names.size() < most && errno != 0) return lastFailure("readdir", path);
  return names;
}

}  // namespace hoststate::fs
