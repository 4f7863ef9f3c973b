#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/fd.h"
#include "base/result.h"
#include "block/loop.h"

namespace hoststate::mount {

// A path without symlinks and, unless -1, the id of the mount that the caller saw there. If it
// lies on another mount by now, the call fails with EAGAIN instead of acting on the wrong one.
struct Target {
  std::string path;
  int64_t mountId = -1;
  // Unless -1, an fd of this process, and `path` is only its name.
  int fd = -1;
};
Result<Fd> openTarget(const Target& target, const char* syscall);

struct NewMount {
  std::string source;
  std::string fstype;
  uint64_t flags = 0;
  std::string data;
  // If given, its loop device is the source.
  std::optional<block::Image> image;
  // The kernel log would not explain a failure, so it is not opened.
  bool logsNothing = false;
};

// What to give the kernel as the source: for an image a loop device, and otherwise only a name.
Result<block::LoopDevice> sourceOf(const NewMount& request);

// Each is one use of mount(2). A failure of the first two has, as its detail, what the kernel
// logged meanwhile.
Status mountFilesystem(const NewMount& request, const Target& target);
Status remountSuperblock(const Target& target, uint64_t flags,
                         const std::optional<std::string>& data);
Status bind(const Target& source, const Target& target, bool recursive);
// The per-mount flags (MS_REMOUNT | MS_BIND), or a propagation type.
Status changeMount(const Target& target, uint64_t flags);

// umount2(2), through the parent's fd: an fd on the mount itself would make it busy.
// Without `mayLock` the parent is not opened, which a dead server would have to answer.
Status unmount(const Target& target, bool lazy, bool force, bool mayLock);

}  // namespace hoststate::mount
