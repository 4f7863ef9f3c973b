#pragma once

#include <map>
#include <set>

#include "watch/model/merge.h"

namespace hoststate::watch {

// The files that have changed and are not yet reported as settled, because they may be half
// written.
class Settling {
 public:
  // A `maxWait` of 0 is no limit.
  Settling(Stamp settle, Stamp maxWait) : settle_(settle), maxWait_(maxWait) {}

  // When a scan began. Without the ctime's clock, quiet counts from our own first sight.
  struct Moment {
    Time time;
    Stamp stamp;
    bool isOurClock;
  };

  struct Decision {
    Merge::Readiness readiness;
    bool needsProbe = false;  // it is quiet, but the scan did not check it for a writer
  };
  // Unless the file has settled, `takeDue` gives the place when it is time to scan it again.
  Decision decide(const Place& place, const Entry& found, const Moment& scan);
  // For where no lease tells: whether the last hint was of a write, and not of a close.
  void noteWrite(const Place& place, bool isOpen);
  void noteHintsLost();
  // Call after a scan of the place. One that was not held back again is no longer waiting.
  void noteScanned(const Place& place, const Moment& scan);
  void forget(Directory* directory);

  Time nextDueAt() const { return timers_.empty() ? kNever : timers_.begin()->first; }
  std::vector<Place> takeDue(Time now);
  // When all that are waiting for quiet will have had it, if no more is written.
  Time quietAt() const;

 private:
  struct Held {
    Stats stats;
    Time since = kNever;  // the first change that the consumer has not heard of
    Time activeAt{};      // the last sign of a write
    Time quietAt{};
    Time dueAt = kNever;
    Time scannedAt{};
    bool isOpen = false;
  };

  void noteStats(Held& held, const Entry& found, const Moment& scan) const;
  Time deadlineOf(const Held& held, const Entry& found) const;

  const std::chrono::nanoseconds settle_;
  const std::chrono::nanoseconds maxWait_;
  std::map<Place, Held> held_;
  std::set<std::pair<Time, Place>> timers_;
};

}  // namespace hoststate::watch
