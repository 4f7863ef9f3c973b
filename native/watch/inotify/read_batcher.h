#pragma once

#include <algorithm>

#include "watch/model/clock.h"

namespace hoststate::watch::inotify {

// Waking for each event of a burst costs far more than the events, so a burst is read in timed
// batches, which grow while it lasts. A nearly empty batch ends that: the writer may be waiting for
// each event to be handled.
class ReadBatcher {
 public:
  bool isBurst() const { return batchMs_ > 0; }
  Time nextReadAt() const { return isBurst() ? batchBeganAt_ + Milliseconds(batchMs_) : kNever; }

  void count(size_t events, Time now) {
    const double elapsedMs = std::chrono::duration<double, std::milli>(now - lastAt_).count();
    backlog_ = std::min(std::max(backlog_ - elapsedMs * kCalmPerMs, 0.0) + events, kMostBacklog);
    lastAt_ = now;
    inBatch_ += events;
    if (isBurst() && now < nextReadAt()) return;

    if (!isBurst()) {
      batchMs_ = events > 0 && backlog_ >= kBurstBacklog;
    } else if (inBatch_ > kMaxPerBatch) {
      batchMs_ = (batchMs_ + 1) / 2;
    } else if (inBatch_ >= kCalmPerMs * batchMs_) {
      batchMs_ = std::min(batchMs_ + 1, kMaxBatchMs);
    } else {
      // After none at all the writer may only have lost its CPU, so the backlog stands.
      if (inBatch_ > 0 && batchMs_ == 1) backlog_ = 0;
      batchMs_ = 0;
    }
    batchBeganAt_ = now;
    inBatch_ = 0;
  }

 private:
  using Milliseconds = std::chrono::milliseconds;
  static constexpr double kCalmPerMs = 8;
  static constexpr double kBurstBacklog = 192;
  static constexpr double kMostBacklog = 512;
  static constexpr int kMaxBatchMs = 8;
  static constexpr size_t kMaxPerBatch = 4096;  // a quarter of the kernel's usual queue

  double backlog_ = 0;  // events beyond the calm rate
  Time lastAt_{};
  Time batchBeganAt_{};
  size_t inBatch_ = 0;
  int batchMs_ = 0;
};

}  // namespace hoststate::watch::inotify
