#include "watch/changes/settling.h"

#include <algorithm>

namespace hoststate::watch {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

// A write may be this much later than its stamp.
constexpr auto kStampLag = milliseconds(10);
constexpr auto kLeastRecheckTime = milliseconds(100);

}  // namespace

bool Settling::holdsBack(const Place& place, const Entry& found, const Moment& scan) {
  const Stats& now = found.stats;
  Held& held = held_[place];
  timers_.erase({held.dueAt, place});
  // A link that is made or removed sets the ctime, and is no write.
  const bool isTouched = held.stats.ctime != now.ctime && held.stats.links == now.links;
  if (held.since == kNever || isTouched || !held.stats.looksLike(now) ||
      !held.stats.isSameInode(now)) {
    const bool isDated = scan.isOurClock && !found.has(Entry::kRacy);
    const nanoseconds age = nanoseconds(isDated ? scan.stamp - now.ctime : 0) - kStampLag;
    held.quietAt = age > nanoseconds(0) ? scan.time - std::min(age, settle_) + settle_
                                        : Clock::now() + settle_;
    held.since = std::min(held.since, scan.time);
  }
  held.stats = now;
  held.lookedAt = scan.time;
  const bool isOpen = found.has(Entry::kProbed) ? found.has(Entry::kHasWriter) : held.isOpen;
  const bool isQuiet = scan.time >= held.quietAt;
  if ((isQuiet && !isOpen) || scan.time >= held.since + maxWait_) {
    held_.erase(place);
    return false;
  }
  const Time recheckAt = scan.time + std::max<nanoseconds>(settle_, kLeastRecheckTime);
  held.dueAt = std::min(isQuiet ? recheckAt : held.quietAt, held.since + maxWait_);
  timers_.emplace(held.dueAt, place);
  return true;
}

void Settling::noteWrite(const Place& place, bool isOpen) {
  if (isOpen) {
    held_[place].isOpen = true;
  } else if (const auto held = held_.find(place); held != held_.end()) {
    held->second.isOpen = false;
  }
}

void Settling::noteScanned(const Place& place, const Moment& scan) {
  const auto held = held_.find(place);
  if (held == held_.end() || held->second.lookedAt == scan.time) return;
  timers_.erase({held->second.dueAt, place});
  held_.erase(held);
}

void Settling::forget(Directory* directory) {
  eraseIn(held_, directory, [this](const auto& held) {
    timers_.erase({held.second.dueAt, held.first});
  });
}

std::vector<Place> Settling::takeDue(Time now) {
  std::vector<Place> due;
  for (; nextDueAt() <= now; timers_.erase(timers_.begin())) due.push_back(timers_.begin()->second);
  return due;
}

Time Settling::quietAt() const {
  Time latest{};
  for (const auto& [place, held] : held_) latest = std::max(latest, held.quietAt);
  return latest;
}

}  // namespace hoststate::watch
