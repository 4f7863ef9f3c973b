#include "mount/syscalls.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/syscalls.h"
#include "fs/walk.h"
#include "mount/point_lock.h"

namespace hoststate::mount {
namespace {

// mount(2) says why it failed only to the kernel log. Others may not read that; they get nothing.
class KernelLog {
 public:
  explicit KernelLog(bool wanted)
      : fd_(wanted ? open(ownPath("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1) {
    if (fd_) lseek(fd_.get(), 0, SEEK_END);
  }

  Failure explain(Failure failure) {
    char record[8192];
    ssize_t length;
    for (int lines = 0; fd_ && lines < 32 && (length = read(fd_.get(), record, sizeof record)) > 0;
         ++lines) {
      const std::string_view text(record, length);
      const size_t start = text.find(';') + 1;
      failure.detail += text.substr(start, text.find('\n', start) + 1 - start);
    }
    return failure;
  }

 private:
  Fd fd_;
};

}  // namespace

Result<Fd> openTarget(const Target& target, const char* syscall) {
  Result<Fd> fd = target.fd < 0 ? fs::openPath(target.path) : fs::openOwnFd(target.fd);
  if (!fd) return fd;
  const Status placed = fs::requireMount(*fd, target.mountId, syscall, target.path);
  if (!placed) return placed.failure();
  return fd;
}

Result<block::LoopDevice> sourceOf(const NewMount& request) {
  if (!request.image) return block::LoopDevice{Fd(), request.source};
  return block::attachLoop(*request.image, {(request.flags & MS_RDONLY) != 0});
}

Status mountFilesystem(const NewMount& request, const Target& target) {
  // Held until the mount has the device, since it clears itself when its last user leaves.
  const Result<block::LoopDevice> source = sourceOf(request);
  if (!source) return source.failure();
  const PointLock lock(target.mountId >= 0 ? target.path : "");
  const Result<Fd> point = openTarget(target, "mount");
  if (!point) return point.failure();
  KernelLog log(!request.logsNothing);
  if (callKernel(Syscall::kMount, source->path.c_str(), point->procPath().c_str(),
                 request.fstype.c_str(), request.flags,
                 request.data.empty() ? nullptr : request.data.c_str()) < 0) {
    return log.explain(lastFailure("mount", target.path));
  }
  return Done{};
}

Status remountSuperblock(const Target& target, uint64_t flags,
                         const std::optional<std::string>& data) {
  const Result<Fd> point = openTarget(target, "mount");
  if (!point) return point.failure();
  KernelLog log(true);
  if (callKernel(Syscall::kMount, nullptr, point->procPath().c_str(), nullptr, MS_REMOUNT | flags,
                 data ? data->c_str() : nullptr) < 0) {
    return log.explain(lastFailure("mount", target.path));
  }
  return Done{};
}

Status bind(const Target& source, const Target& target, bool recursive) {
  const Result<Fd> from = openTarget(source, "mount");
  if (!from) return from.failure();
  const PointLock lock(target.mountId >= 0 ? target.path : "");
  const Result<Fd> point = openTarget(target, "mount");
  if (!point) return point.failure();
  if (callKernel(Syscall::kMount, from->procPath().c_str(), point->procPath().c_str(), nullptr,
                 MS_BIND | (recursive ? MS_REC : 0), nullptr) < 0) {
    return lastFailure("mount", target.path);
  }
  return Done{};
}

Status changeMount(const Target& target, uint64_t flags) {
  const Result<Fd> point = openTarget(target, "mount");
  if (!point) return point.failure();
  if (callKernel(Syscall::kMount, nullptr, point->procPath().c_str(), nullptr, flags, nullptr) <
      0) {
    return lastFailure("mount", target.path);
  }
  return Done{};
}

Status unmount(const Target& target, bool lazy, bool force, bool mayLock) {
  const PointLock lock(mayLock ? target.path : "");
  const Result<fs::Entry> entry = fs::openParent(target.path);
  if (!entry) return entry.failure();
  {
    const Fd top(
        openat(entry->directory.get(), entry->name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    // A stale mount may refuse even this, and must still be unmountable.
    const Status placed =
        top ? fs::requireMount(top, target.mountId, "umount2", target.path) : Done{};
    if (!placed && placed.failure().raced) return placed;
  }
  const int flags = UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0) | (force ? MNT_FORCE : 0);
  if (callKernel(Syscall::kUmount2, (entry->directory.procPath() + "/" + entry->name).c_str(),
                 flags) < 0) {
    return lastFailure("umount2", target.path);
  }
  return Done{};
}

}  // namespace hoststate::mount
