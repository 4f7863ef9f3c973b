#pragma once

#include <algorithm>

#include "inotify/settings.h"

namespace hoststate::inotify {

// Waking for each event of a burst costs far more than the events, so a burst is read in gulps.
// They grow while it lasts. A writer that waits for each event gives a thin gulp, which ends them.
class Pace {
 public:
  bool isBurst() const { return gulpMs_ > 0; }
  Time nextGulpAt() const { return isBurst() ? gulpBeganAt_ + Milliseconds(gulpMs_) : kNever; }

  void count(size_t events, Time now) {
    const double elapsedMs = std::chrono::duration<double, std::milli>(now - lastAt_).count();
    backlog_ = std::min(std::max(backlog_ - elapsedMs * kCalmPerMs, 0.0) + events, kMostBacklog);
    lastAt_ = now;
    inGulp_ += events;
    if (isBurst() && now < nextGulpAt()) return;

    if (!isBurst()) {
      gulpMs_ = events > 0 && backlog_ >= kBurstBacklog;
    } else if (inGulp_ > kMostPerGulp) {
      gulpMs_ = (gulpMs_ + 1) / 2;
    } else if (inGulp_ >= kCalmPerMs * gulpMs_) {
      gulpMs_ = std::min(gulpMs_ + 1, kLongestGulpMs);
    } else {
      // After none at all the writer may only have lost its CPU, so the backlog stands.
      if (inGulp_ > 0 && gulpMs_ == 1) backlog_ = 0;
      gulpMs_ = 0;
    }
    gulpBeganAt_ = now;
    inGulp_ = 0;
  }

 private:
  using Milliseconds = std::chrono::milliseconds;
  static constexpr double kCalmPerMs = 8;
  static constexpr double kBurstBacklog = 192;
  static constexpr double kMostBacklog = 512;
  static constexpr int kLongestGulpMs = 8;
  static constexpr size_t kMostPerGulp = 4096;  // a quarter of the kernel's usual queue

  double backlog_ = 0;  // events beyond the calm rate
  Time lastAt_{};
  Time gulpBeganAt_{};
  size_t inGulp_ = 0;
  int gulpMs_ = 0;
};

}  // namespace hoststate::inotify
