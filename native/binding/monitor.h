#pragma once

#include <napi.h>

#include <functional>
#include <vector>

namespace hoststate {

struct MonitorRequest {
  std::vector<int> fds;
  // On the monitor's thread, after each wake-up. It owns whatever keeps `fds` open.
  std::function<bool()> hasChanged;
  // On the JS thread, when the monitor is stopped or could not be started.
  std::function<void()> onEnd;
};

// Calls `listener` after a change, and returns the function that stops that, or a failure.
Napi::Value startMonitor(Napi::Value listener, MonitorRequest request);

}  // namespace hoststate
