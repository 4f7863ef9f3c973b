#pragma once

#include <functional>
#include <memory>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::mount {

// Sleeps in poll(2) on mountinfo, and calls `onChange` on its own thread after each change.
class Monitor {
 public:
  static Result<std::shared_ptr<Monitor>> start(std::function<void()> onChange);
  void stop();

 private:
  Fd mountinfo_;
  Fd stopSignal_;
};

}  // namespace hoststate::mount
