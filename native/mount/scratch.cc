#include "mount/scratch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdint>
#include <mutex>

#include "base/fd.h"
#include "base/syscalls.h"
#include "base/thread.h"
#include "fs/contents.h"

namespace hoststate::mount {
namespace {

// Absent from older headers.
constexpr unsigned kAsNamespace = 2, kRecursive = 0x8000;

// Takes all but /proc out of this thread's new namespace, and gives that. As slaves, the mounts
// hear of an unmount until then, and pass none on.
Fd stripNamespace(const Fd& self, const Fd& proc) {
  Fd space(openat(self.get(), "ns/mnt", O_RDONLY | O_CLOEXEC));
  // setns leaves a chroot, outside which there may be more mounts.
  if (callKernel(Syscall::kSetns, space.get(), CLONE_NEWNS) == 0 &&
      callKernel(Syscall::kMount, nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) == 0 &&
      fchdir(proc.get()) == 0 && callKernel(Syscall::kPivotRoot, ".", ".") == 0 &&
      callKernel(Syscall::kUmount2, ".", MNT_DETACH) == 0) {
    return space;
  }
  return Fd();
}

// Moves this thread to a mount namespace of its own, and into /proc there. That is all it holds,
// since a copy of any other mount would keep its filesystem busy. A user namespace can mount a
// new proc only beside a visible one.
Status enterBareNamespace(const Fd& self) {
  if (callKernel(Syscall::kUnshare, CLONE_FS) < 0) return lastFailure("unshare");
  const Fd made(
      callKernel(Syscall::kOpenTree, AT_FDCWD, "/proc", kAsNamespace | kRecursive | O_CLOEXEC));
  if (made && callKernel(Syscall::kSetns, made.get(), CLONE_NEWNS) == 0) return Done{};

  // Before Linux 7.0 a namespace starts as a copy of all mounts. So one is stripped, and kept.
  static std::mutex mutex;
  static Fd& stripped = *new Fd;
  const std::lock_guard lock(mutex);
  if (!stripped) {
    if (callKernel(Syscall::kUnshare, CLONE_NEWNS) < 0) return lastFailure("unshare");
    const Fd proc(open("/proc", O_PATH | O_CLOEXEC));
    stripped = stripNamespace(self, proc);
    // pivot_root refuses to leave an initramfs.
    if (!stripped) return fchdir(proc.get()) < 0 ? lastFailure("chdir") : Status(Done{});
  }
  if (callKernel(Syscall::kSetns, stripped.get(), CLONE_NEWNS) < 0) return lastFailure("setns");
  return callKernel(Syscall::kUnshare, CLONE_NEWNS) < 0 ? lastFailure("unshare") : Status(Done{});
}

Result<dev_t> mountIn(const char* directory, const std::string& fstype, const std::string& data) {
  struct stat root;
  if (callKernel(Syscall::kMount, "scratch", directory, fstype.c_str(), MS_SILENT, data.c_str()) <
          0 ||
      stat(directory, &root) < 0) {
    return lastFailure("mount");
  }
  return root.st_dev;
}

Result<std::string> showOnThisThread(const Scratch& scratch) {
  const Fd self(open("/proc/thread-self", O_PATH | O_CLOEXEC));
  if (!self) return lastFailure("open");
  if (Status entered = enterBareNamespace(self); !entered) return entered.failure();
  // Once private, nothing on /proc spreads. `..` of a root leads to what is mounted on it.
  if (callKernel(Syscall::kMount, nullptr, ".", nullptr, MS_PRIVATE, nullptr) < 0 ||
      callKernel(Syscall::kChroot, ".") < 0 ||
      callKernel(Syscall::kMount, "scratch", "/", scratch.workspaceType.c_str(), 0, nullptr) < 0 ||
      chdir("/..") < 0) {
    return lastFailure("mount");
  }
  for (const char* name : {"a", "b", "m", "l1", "l2", "u", "w"}) mkdir(name, 0700);
  const std::string& fstype = scratch.fstype;
  if (!scratch.needsData) {
    const Result<dev_t> one = mountIn("a", fstype, ""), other = mountIn("b", fstype, "");
    if (!one || !other) return (one ? other : one).failure();
    if (*one == *other) return Failure{ENOTSUP, "mount"};
  }
  if (const Result<dev_t> made = mountIn("m", fstype, scratch.data); !made) return made.failure();
  if (scratch.remountData && callKernel(Syscall::kMount, nullptr, "m", nullptr,
                                        MS_REMOUNT | MS_SILENT, scratch.remountData->c_str()) < 0) {
    return lastFailure("mount");
  }
  // mountinfo lists only what lies below the reader's root.
  if (callKernel(Syscall::kChroot, "m") < 0) return lastFailure("chroot");
  const Fd table(openat(self.get(), "mountinfo", O_RDONLY | O_CLOEXEC));
  if (!table) return lastFailure("open");
  return fs::readAll(table, SIZE_MAX, "mountinfo");
}

}  // namespace

Result<std::string> showScratchMount(const Scratch& scratch) {
  return runOnNewThread<std::string>("hs-scratch", [=] { return showOnThisThread(scratch); });
}

}  // namespace hoststate::mount
