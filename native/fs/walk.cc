#include "fs/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/statfs.h>

#include <cstdlib>
#include <cstring>

#include "base/syscalls.h"
#include "fs/statx.h"
#include "host/mountinfo.h"
#include "host/statmount.h"

namespace hoststate::fs {
namespace {

constexpr int kPathFlags = O_PATH | O_CLOEXEC;

// openat2(2) is spelled out, since the oldest C libraries we run on lack it.
constexpr uint64_t kResolveNoSymlinks = 0x04;
struct OpenHow {
  uint64_t flags, mode, resolve;
};

std::optional<Failure> refuseSymlink(const Fd& directory, const Fd& fd, const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlinkat(fd.get(), "", target, sizeof target);
  if (length < 0) {
    if (errno == ENOENT || errno == EINVAL) return std::nullopt;
    return lastFailure("readlink", path);
  }
  struct stat status;
  if (fstat(fd.get(), &status) < 0) return lastFailure("stat", path);
  Symlink link{path, std::string(target, length), status.st_uid};
  link.leadsElsewhere = leadsElsewhere(directory, link);
  return Failure{ELOOP, "open", path, "", link};
}

// Such as /proc/1/ns/net. Its text is no path, and it can lead to nothing but a namespace.
bool isNamespaceLink(const Fd& directory, const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash >= 3 && path.compare(slash - 3, 3, "/ns") == 0 && isProcfs(directory);
}

Fd openWithoutSymlinks(const std::string& path, int flags) {
  const OpenHow how{static_cast<uint64_t>(kPathFlags | flags), 0, kResolveNoSymlinks};
  return Fd(callKernel(Syscall::kOpenat2, AT_FDCWD, path.c_str(), &how, sizeof how));
}

// `current` is the directory that the part of `path` before `start` leads to.
Result<Fd> walkByComponent(Fd current, const std::string& path, size_t start, bool lastMayBeLink) {
  while (start < path.size()) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string name = path.substr(start, end - start);
    const std::string reached = path.substr(0, end);
    const bool isLast = end == path.size();
    start = end + 1;

    // O_DIRECTORY triggers an automount on the way, as an ordinary walk does.
    Fd next(isLast ? -1
                   : openat(current.get(), name.c_str(), kPathFlags | O_NOFOLLOW | O_DIRECTORY));
    if (!next) {
      if (!isLast && errno != ENOTDIR) return lastFailure("open", reached);
      next.reset(openat(current.get(), name.c_str(), kPathFlags | O_NOFOLLOW));
      if (!next) return lastFailure("open", reached);
      if (isLast && lastMayBeLink) return next;
      if (auto refusal = refuseSymlink(current, next, reached)) {
        if (!refusal->symlink || !isNamespaceLink(current, reached)) return *refusal;
        next.reset(openat(current.get(), name.c_str(), kPathFlags));
        if (!next) return lastFailure("open", reached);
      }
      if (!isLast) return Failure{ENOTDIR, "open", reached};
    }
    current = std::move(next);
  }
  return current;
}

// Before Linux 5.14 fdinfo is closed to a process that has changed its user. Most filesystems give
// the id along with a file handle. For the others, it is the last mount above the fd's path.
Result<int64_t> mountIdWithoutFdinfo(const Fd& fd, const Failure& closed) {
  uint32_t emptyHandle[2] = {};
  int id = -1;
  callKernel(Syscall::kNameToHandleAt, fd.get(), "", emptyHandle, &id, AT_EMPTY_PATH);
  if (id >= 0) return int64_t{id};

  char buffer[PATH_MAX];
  const ssize_t length = readlink(fd.procPath().c_str(), buffer, sizeof buffer);
  host::Mountinfo table;
  const Result<std::string> text = length > 0 && table.open() ? table.read() : closed;
  if (!text) return closed;
  const std::string path = std::string(buffer, length) + '/';
  std::optional<int64_t> found;
  for (const std::string_view line : host::splitLines(*text)) {
    const std::string point = host::unescapeField(host::fieldOf(line, 4));
    const bool isAbove = point == "/" ? !found : path.rfind(point + '/', 0) == 0;
    if (isAbove) found = std::atoll(line.data());
  }
  return found ? Result<int64_t>(*found) : closed;
}

}  // namespace

Result<Fd> openPath(const std::string& path, bool lastMayBeLink) {
  Fd fd = openWithoutSymlinks(path, lastMayBeLink ? O_NOFOLLOW : 0);
  if (fd) return fd;
  // A soft NFS mount, or an automount that fails, takes its whole timeout to say this, so it is not
  // asked twice.
  if (errno == EIO || errno == ETIMEDOUT || errno == ENODEV) return lastFailure("open", path);
  // Mostly it is the last name that is missing, and the walk can start there.
  const size_t slash = path.rfind('/');
  if (errno == ENOENT && slash != std::string::npos && slash > 0) {
    if (Fd parent = openWithoutSymlinks(path.substr(0, slash), O_DIRECTORY)) {
      return walkByComponent(std::move(parent), path, slash + 1, lastMayBeLink);
    }
  }
  Fd root(open("/", kPathFlags));
  if (!root) return lastFailure("open", "/");
  return walkByComponent(std::move(root), path, 1, lastMayBeLink);
}

bool isProcfs(const Fd& fd) {
  struct statfs filesystem;
  return fstatfs(fd.get(), &filesystem) == 0 && filesystem.f_type == 0x9fa0;
}

bool leadsElsewhere(const Fd& directory, const Symlink& link) {
  const size_t slash = link.path.rfind('/');
  const std::string name = link.path.substr(slash + 1);
  // Judged by its name first, since statfs asks a network filesystem's server.
  const bool mayBeMagic = name == "root" || name == "cwd" || name == "exe" ||
                          name.find_first_not_of("0123456789abcdef-") == std::string::npos;
  if (link.target[0] != '/' || !mayBeMagic || !isProcfs(directory)) return false;
  const Result<Opened> real = withStatus(Fd(openat(directory.get(), name.c_str(), kPathFlags)), {});
  const Result<Opened> named = withStatus(Fd(open(link.target.c_str(), kPathFlags)), {});
  return !real || !named || !isSameInode(real->status, named->status) ||
         !isOnSameMount(real->fd, named->fd);
}

Result<Fd> openOwnFd(int number) {
  const std::string path = "/proc/self/fd/" + std::to_string(number);
  Fd fd(open(ownPath(path).c_str(), kPathFlags));
  if (!fd) return lastFailure("open", path);
  return fd;
}

Result<Entry> openParent(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos || slash + 1 == path.size()) return Failure{EINVAL, "open", path};
  Result<Fd> directory = openPath(slash == 0 ? "/" : path.substr(0, slash));
  if (!directory) return directory.failure();
  return Entry{std::move(*directory), path.substr(slash + 1)};
}

Result<Opened> withStatus(Result<Fd> fd, const std::string& path) {
  if (!fd) return fd.failure();
  Opened opened{std::move(*fd), {}};
  if (fstat(opened.fd.get(), &opened.status) < 0) return lastFailure("stat", path);
  return opened;
}

// Both are asked afresh: an overlay may give a file another number when it copies it up.
bool isNamed(const Fd& file, const Fd& directory, const std::string& name) {
  struct stat held, named;
  return fstat(file.get(), &held) == 0 &&
         fstatat(directory.get(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         isSameInode(held, named);
}

Result<Fd> reopen(const Fd& fd, int flags, const std::string& path) {
  Fd reopened(open(fd.procPath().c_str(), flags | O_CLOEXEC | O_NOCTTY));
  if (!reopened) return lastFailure("open", path);
  return reopened;
}

Result<int64_t> mountIdOf(const Fd& fd) {
  Statx status{};
  if (status.read(fd.get(), "", AT_EMPTY_PATH | Statx::kDontSync, 0) &&
      (status.mask & Statx::kMountId) && status.mountId != 0) {
    return static_cast<int64_t>(status.mountId);
  }
  // Before Linux 5.8, where the filesystem refuses even that, and under qemu-user, which gives 0.
  const std::string infoPath = "/proc/self/fdinfo/" + std::to_string(fd.get());
  const Fd info(open(ownPath(infoPath).c_str(), O_RDONLY | O_CLOEXEC));
  if (!info && errno == EACCES) return mountIdWithoutFdinfo(fd, lastFailure("read", infoPath));
  char text[256] = {};
  if (!info || read(info.get(), text, sizeof text - 1) < 0) return lastFailure("read", infoPath);
  const char* field = std::strstr(text, "mnt_id:");
  if (field == nullptr) return Failure{ENOSYS, "read", infoPath};
  return static_cast<int64_t>(std::atoll(field + std::strlen("mnt_id:")));
}

Status requireMount(const Fd& fd, int64_t mountId, const char* syscall, const std::string& path) {
  if (mountId < 0) return Done{};
  const Result<int64_t> id = mountIdOf(fd);
  if (!id) return id.failure();
  // The fd keeps its mount's id from being used again meanwhile.
  const Result<std::optional<int64_t>> wanted =
      static_cast<uint64_t>(mountId) < host::kFirstUniqueId ? std::optional(mountId)
                                                            : host::reusableIdOf(mountId);
  if (!wanted) return wanted.failure();
  if (*wanted == *id) return Done{};
  return changedMeanwhile(syscall, path, "a mount came or went there after it was looked at");
}

}  // namespace hoststate::fs
