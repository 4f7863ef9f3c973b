#include "fs/contents.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <vector>

namespace hoststate::fs {
namespace {

// Leaves room for our suffixes within NAME_MAX.
std::string siblingName(const std::string& name, const std::string& suffix) {
  return "." + name.substr(0, 180) + ".hoststate-" + suffix;
}

std::string uniqueSuffix() {
  static std::atomic<uint64_t> counter;
  const auto tick = std::chrono::steady_clock::now().time_since_epoch().count();
  return std::to_string(getpid()) + "-" + std::to_string(tick) + "-" + std::to_string(++counter);
}

// Removes a name from its directory at the end of the scope.
class Litter {
 public:
  explicit Litter(const Fd& directory) : directory_(directory) {}
  ~Litter() {
    if (!name.empty()) unlinkat(directory_.get(), name.c_str(), 0);
  }
  std::string name;

 private:
  const Fd& directory_;
};

// The lock is a file of its own, because anyone who can read a file can hold a lock on it.
// Its holder unlinks it, so a lock counts only if the name still leads to it.
Result<Fd> tryLock(const Fd& directory, const std::string& name, const std::string& path) {
  Fd lock(openat(directory.get(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!lock) return lastFailure("open", path);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) < 0) return lastFailure("flock", path);
  struct stat held, named;
  if (fstat(lock.get(), &held) < 0 ||
      fstatat(directory.get(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) < 0 ||
      held.st_ino != named.st_ino) {
    return Failure{EAGAIN, "flock", path};
  }
  return lock;
}

Result<std::string> readRegular(const Opened& file, size_t maxBytes, const std::string& path) {
  if (S_ISDIR(file.status.st_mode)) return Failure{EISDIR, "read", path};
  if (!S_ISREG(file.status.st_mode)) return Failure{EINVAL, "read", path, "not a regular file"};
  const Result<Fd> readable = reopen(file.fd, O_RDONLY, path);
  if (!readable) return readable.failure();
  return readAll(*readable, maxBytes, path);
}

// Empty if there is no such file.
Result<std::optional<Opened>> openOld(const Entry& entry, const std::string& path) {
  Fd fd(openat(entry.directory.get(), entry.name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!fd && errno == ENOENT) return std::optional<Opened>();
  if (!fd) return lastFailure("open", path);
  Result<Opened> old = withStatus(std::move(fd), path);
  if (!old) return old.failure();
  if (S_ISLNK(old->status.st_mode)) {
    const Result<Fd> followed = openPath(path);
    return followed ? changedMeanwhile("open", path) : followed.failure();
  }
  if (S_ISDIR(old->status.st_mode)) return Failure{EISDIR, "rename", path};
  if (!S_ISREG(old->status.st_mode)) return Failure{EINVAL, "rename", path, "not a regular file"};
  return std::optional<Opened>(std::move(*old));
}

Status holdsBytes(const std::optional<Opened>& old, const std::string& expected,
                  const std::string& path) {
  const Result<std::string> bytes = old ? readRegular(*old, expected.size(), path) : std::string();
  if (!bytes && bytes.failure().code != EFBIG) return bytes.failure();
  if (!bytes || *bytes != expected) return changedMeanwhile("rename", path);
  return Done{};
}

// ACLs and the SELinux label live here. What vouches for the old contents is left behind.
Status copyExtendedAttributes(const Fd& from, const Fd& to, const std::string& path) {
  constexpr size_t kXattrMax = 65536;
  const std::string source = from.procPath();
  if (listxattr(source.c_str(), nullptr, 0) <= 0) return Done{};
  std::vector<char> names(kXattrMax), value(kXattrMax);
  const ssize_t length = listxattr(source.c_str(), names.data(), names.size());
  for (ssize_t at = 0; at < length; at += std::strlen(&names[at]) + 1) {
    const std::string name = &names[at];
    if (name == "security.capability" || name == "security.ima" || name == "security.evm") continue;
    const ssize_t size = getxattr(source.c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0 && fsetxattr(to.get(), name.c_str(), value.data(), size, 0) < 0 &&
        errno != EOPNOTSUPP && errno != EPERM && errno != EACCES) {
      return lastFailure("setxattr", path);
    }
  }
  return Done{};
}

Status fill(const Fd& file, const Replacement& replacement, const std::optional<Opened>& old,
            const std::string& path) {
  for (std::string_view rest = replacement.bytes; !rest.empty();) {
    const ssize_t written = write(file.get(), rest.data(), rest.size());
    if (written < 0) return lastFailure("write", path);
    rest.remove_prefix(written);
  }
  Attributes attributes = replacement.attributes;
  if (old) {
    struct stat fresh;
    if (fstat(file.get(), &fresh) < 0) return lastFailure("stat", path);
    const struct stat& kept = old->status;
    if (attributes.uid < 0 && kept.st_uid != fresh.st_uid) attributes.uid = kept.st_uid;
    if (attributes.gid < 0 && kept.st_gid != fresh.st_gid) attributes.gid = kept.st_gid;
    // Whoever owned the old file must not get a set-id file of another owner out of it.
    const bool keepsOwner = (attributes.uid < 0 || attributes.uid == kept.st_uid) &&
                            (attributes.gid < 0 || attributes.gid == kept.st_gid);
    if (attributes.mode < 0) attributes.mode = kept.st_mode & (keepsOwner ? 07777 : 01777);
    if (Status copied = copyExtendedAttributes(old->fd, file, path); !copied) return copied;
  }
  if (Status set = setAttributes(file, attributes, path); !set) return set;
  if (fsync(file.get()) < 0) return lastFailure("fsync", path);
  return Done{};
}

}  // namespace

Result<std::string> readAll(const Fd& fd, size_t maxBytes, const std::string& path) {
  std::string bytes;
  char chunk[65536];
  for (;;) {
    const ssize_t length = retryInterrupted([&] { return read(fd.get(), chunk, sizeof chunk); });
    if (length < 0) return lastFailure("read", path);
    if (length == 0) return bytes;
    if (bytes.size() + length > maxBytes) return Failure{EFBIG, "read", path};
    bytes.append(chunk, length);
  }
}

Result<FileContents> readFile(const std::string& path, size_t maxBytes) {
  const Result<Opened> file = withStatus(openPath(path), path);
  if (!file) return file.failure();
  Result<std::string> bytes = readRegular(*file, maxBytes, path);
  if (!bytes) return bytes.failure();
  return FileContents{std::move(*bytes), file->status};
}

Status replaceFile(const std::string& path, const Replacement& replacement) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return entry.failure();
  const int directory = entry->directory.get();
  if (Status placed = requireMount(entry->directory, replacement.mountId, "rename", path); !placed)
    return placed;

  Fd lock;
  Litter lockFile(entry->directory);
  if (replacement.expected) {
    Result<Fd> taken = tryLock(entry->directory, siblingName(entry->name, "lock"), path);
    if (!taken) return taken.failure();
    lock = std::move(*taken);
    lockFile.name = siblingName(entry->name, "lock");
  }
  const Result<std::optional<Opened>> old = openOld(*entry, path);
  if (!old) return old.failure();

  // Under the lock one name will do, and then what a killed writer left does not pile up.
  const std::string draftName = siblingName(entry->name, lock ? "new" : uniqueSuffix());
  if (lock) unlinkat(directory, draftName.c_str(), 0);
  const mode_t mode = *old || replacement.attributes.mode >= 0 ? 0600 : 0666;
  const Fd draft(
      openat(directory, draftName.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!draft) return lastFailure("open", path);
  Litter draftFile(entry->directory);
  draftFile.name = draftName;
  if (Status filled = fill(draft, replacement, *old, path); !filled) return filled;

  // Compared last, which leaves an editor that knows nothing of our lock the shortest window.
  if (replacement.expected) {
    const Result<std::optional<Opened>> current = openOld(*entry, path);
    if (!current) return current.failure();
    if (Status same = holdsBytes(*current, *replacement.expected, path); !same) return same;
  }
  if (renameat(directory, draftName.c_str(), directory, entry->name.c_str()) < 0) {
    return lastFailure("rename", path);
  }
  draftFile.name.clear();
  if (const Result<Fd> parent = reopen(entry->directory, O_RDONLY, path)) fsync(parent->get());
  return Done{};
}

}  // namespace hoststate::fs
