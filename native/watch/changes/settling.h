#pragma once

#include <map>
#include <set>

#include "watch/scan/scan.h"

namespace hoststate::watch {

// The files that have changed and are not yet reported, because they may be half written.
class Settling {
 public:
  explicit Settling(const Scope& scope) : settle_(scope.settle), maxWait_(scope.maxWait) {}

  // When a scan began. Without the ctime's clock, quiet counts from our own first sight.
  struct Moment {
    Time time;
    Stamp stamp;
    bool isOurClock;
  };

  // If so, `takeDue` gives the place when it is time to look again.
  bool holdsBack(const Place& place, const Entry& found, const Moment& scan);
  // For where no lease tells: whether the last hint was of a write, and not of a close.
  void noteWrite(const Place& place, bool isOpen);
  // Call after a scan at the place. One that was not held back again is no longer waiting.
  void noteScanned(const Place& place, const Moment& scan);
  void forget(Directory* directory);

  Time nextDueAt() const { return timers_.empty() ? kNever : timers_.begin()->first; }
  std::vector<Place> takeDue(Time now);
  // When all that are waiting for quiet will have had it, if no more is written.
  Time quietAt() const;

 private:
  struct Held {
    Stats stats;
    Time since = kNever;
    Time quietAt{};
    Time dueAt = kNever;
    Time lookedAt{};
    bool isOpen = false;
  };

  const std::chrono::nanoseconds settle_;
  const std::chrono::nanoseconds maxWait_;
  std::map<Place, Held> held_;
  std::set<std::pair<Time, Place>> timers_;
};

}  // namespace hoststate::watch
