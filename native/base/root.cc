#include "base/root.h"

#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/syscalls.h"

namespace hoststate {
namespace {

thread_local RootPtr current;

// A thread keeps its root directory busy for a moment after it could be joined.
void forgetEndedThreads(std::vector<pid_t>& threads) {
  const auto hasEnded = [](pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) < 0; };
  threads.erase(std::remove_if(threads.begin(), threads.end(), hasEnded), threads.end());
}

}  // namespace

Status enterRoot(const RootPtr& root) {
  if (!root) return Done{};
  inheritRoot(root);
  if (callKernel(Syscall::kUnshare, CLONE_FS) < 0) return lastFailure("unshare");
  if (!root->isInOwnNamespace &&
      callKernel(Syscall::kSetns, root->mountNamespace.get(), CLONE_NEWNS) < 0) {
    return lastFailure("setns");
  }
  if (root->directory &&
      (fchdir(root->directory.get()) < 0 || callKernel(Syscall::kChroot, ".") < 0)) {
    return lastFailure("chroot");
  }
  if (fchdir(root->ownDirectory.get()) < 0) return lastFailure("chdir");
  return root->ids && root->ids->creator ? setFileOwner(*root->ids->creator) : Done{};
}

const RootPtr& currentRoot() { return current; }

void inheritRoot(RootPtr root) {
  if (root && root != current) {
    const std::lock_guard lock(root->mutex);
    forgetEndedThreads(root->threads);
    root->threads.push_back(static_cast<pid_t>(syscall(SYS_gettid)));
  }
  current = std::move(root);
}

bool isUnused(const RootPtr& root) {
  if (root.use_count() > 1) return false;
  const std::lock_guard lock(root->mutex);
  forgetEndedThreads(root->threads);
  return root->threads.empty();
}

std::string ownPath(std::string path) { return current ? path.substr(1) : path; }

}  // namespace hoststate
