#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate {

struct Notification {
  std::string socket;  // a path, or "@name" for an abstract socket
  std::string text;
  std::vector<int> fds;
  int waitMs;  // how long the receiver's queue may stay full; then it fails with EAGAIN
};

// One datagram of the sd_notify(3) protocol.
Status sendNotification(const Notification& notification);

// Sends BARRIER=1 with a pipe, and waits until the receiver closes it: by then it has handled every
// earlier message. Fails with ETIMEDOUT after `waitMs`.
Status awaitBarrier(const std::string& socket, int waitMs);

}  // namespace hoststate
