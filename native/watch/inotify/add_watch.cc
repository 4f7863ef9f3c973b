#include "watch/inotify/add_watch.h"

#include <sched.h>
#include <sys/inotify.h>

#include <cerrno>
#include <tuple>

#include "base/root.h"
#include "base/syscalls.h"

namespace hoststate::watch::inotify {

namespace {

// inotify_add_watch takes no fd. The quickest name for one is ".", in a thread that has a working
// directory of its own; where seccomp forbids that, or `ownPath` needs it, /proc serves.
bool hasOwnDirectory() {
  thread_local const bool has = !currentRoot() && callKernel(Syscall::kUnshare, CLONE_FS) == 0;
  return has;
}

}  // namespace

int addWatch(const Fd& instance, const Fd& inode, uint32_t mask, bool isDirectory) {
  const bool isEntered = isDirectory && hasOwnDirectory();
  if (isEntered && fchdir(inode.get()) != 0) return -errno;
  const std::string path = isEntered ? "." : inode.procPath();
  // Without IN_MASK_ADD the kernel clears the mask of a known watch for a moment, and drops events.
  const int wd = inotify_add_watch(instance.get(), path.c_str(), mask | IN_MASK_ADD);
  return wd < 0 ? -errno : wd;
}

void leaveDirectory() {
  if (hasOwnDirectory()) std::ignore = chdir("/");
}

}  // namespace hoststate::watch::inotify
