#pragma once

#include <fcntl.h>
#include <sys/fanotify.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate {

// The one way to a fanotify group. A seccomp filter may kill the process for fanotify_init, as
// systemd's @system-service does, and what a filter allows can't be asked. So under any filter the
// call is not made.
inline Result<Fd> openFanotify(unsigned flags) {
  if (prctl(PR_GET_SECCOMP) > 0)
    return Failure{EPERM, "fanotify_init", {}, "this process has a seccomp filter"};
  Fd group(fanotify_init(flags | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY));
  if (!group) return lastFailure("fanotify_init");
  return group;
}

}  // namespace hoststate
