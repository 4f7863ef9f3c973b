#pragma once

#include <atomic>

#include "watch/model/clock.h"

namespace hoststate::watch::events {

// Asking whether a file has a writer costs several times all else that a new file does. So in a
// storm of them, only so many are asked about, and past that only the likely ones.
class ProbeBudget {
 public:
  bool take() {
    const Stamp second = readClock(CLOCK_MONOTONIC_COARSE) / kSecond;
    if (second_.exchange(second) != second) used_ = 0;
    return ++used_ <= kPerSecond;
  }

 private:
  static constexpr size_t kPerSecond = 2000;
  std::atomic<Stamp> second_{0};
  std::atomic<size_t> used_{0};
};

}  // namespace hoststate::watch::events
