#pragma once

#include <fcntl.h>
#include <sys/fanotify.h>

#include "base/fd.h"
#include "base/result.h"
#include "base/syscalls.h"

namespace hoststate {

// The one way to a fanotify group.
inline Result<Fd> openFanotify(unsigned flags) {
  if (!isAllowed(Syscall::kFanotifyInit) || !isAllowed(Syscall::kFanotifyMark)) {
    if (!hasSeccompFilter()) return lastFailure("fanotify_init");
    return Failure{EPERM, "fanotify_init", {}, "this process's seccomp filter forbids it"};
  }
  Fd group(callKernel(Syscall::kFanotifyInit, flags | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY));
  if (!group) return lastFailure("fanotify_init");
  return group;
}

}  // namespace hoststate
