#pragma once

#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::mount {

// /proc/self/mountinfo, kept open so that poll(2) can say whether it changed.
// Reading it asks no filesystem, so a dead mount can't block it.
class Mountinfo {
 public:
  // Whether a mount was made, removed or remounted since the last call or read.
  bool changed();
  Result<std::string> read();

 private:
  Fd fd_;
};

Result<Fd> openMountinfo();

}  // namespace hoststate::mount
