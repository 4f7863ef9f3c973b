#include "watch/changes/settling.h"

#include <algorithm>

namespace hoststate::watch {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

// A write may be this much later than its stamp.
constexpr auto kStampLag = milliseconds(10);
// A file that stays open is checked less and less often, for a close that gives no hint.
constexpr nanoseconds kLeastRecheckTime = milliseconds(100), kMostRecheckTime = milliseconds(5000);
// truncate(2) gives the hint of a write and no close, so hints alone can't hold a file for ever.
constexpr auto kLongestGuess = std::chrono::minutes(1);

}  // namespace

void Settling::noteStats(Held& held, const Entry& found, const Moment& scan) const {
  const Stats& now = found.stats;
  // A link that is made or removed sets the ctime, and is no write.
  const bool isTouched = held.stats.ctime != now.ctime && held.stats.links == now.links;
  if (isTouched || !held.stats.looksLike(now) || !held.stats.isSameInode(now)) {
    const bool isDated = scan.isOurClock && !found.has(Entry::kCoarse);
    const nanoseconds age = nanoseconds(isDated ? scan.stamp - now.ctime : 0) - kStampLag;
    held.quietAt = age > nanoseconds(0) ? scan.time - std::min(age, settle_) + settle_
                                        : Clock::now() + settle_;
    held.since = std::min(held.since, scan.time);
    held.activeAt = scan.time;
  }
  held.stats = now;
  held.scannedAt = scan.time;
}

Time Settling::deadlineOf(const Held& held, const Entry& found) const {
  if (held.since == kNever) return kNever;
  if (maxWait_.count() > 0) return held.since + maxWait_;
  return found.has(Entry::kNoLease) ? std::max(held.activeAt, held.quietAt) + kLongestGuess
                                    : kNever;
}

Settling::Decision Settling::decide(const Place& place, const Entry& found, const Moment& scan) {
  using Readiness = Merge::Readiness;
  Held& held = held_[place];
  timers_.erase({held.dueAt, place});
  noteStats(held, found, scan);
  const bool isQuiet = scan.time >= held.quietAt;
  const bool needsProbe = isQuiet && !found.has(Entry::kProbed | Entry::kNoLease);
  const bool isOpen = found.has(Entry::kProbed) ? found.has(Entry::kHasWriter) : held.isOpen;
  if (isQuiet && !needsProbe && !isOpen) {
    held_.erase(place);
    return {Readiness::kSettled};
  }
  const bool isOverdue = !needsProbe && scan.time >= deadlineOf(held, found);
  if (isOverdue) held.since = kNever;
  const nanoseconds idle = scan.time - held.activeAt;
  const Time recheckAt = scan.time + std::clamp(idle / 4, kLeastRecheckTime, kMostRecheckTime);
  held.dueAt = std::min(isQuiet ? recheckAt : held.quietAt, deadlineOf(held, found));
  timers_.emplace(held.dueAt, place);
  return {isOverdue ? Readiness::kUnsettled : Readiness::kHeldBack, needsProbe};
}

void Settling::noteWrite(const Place& place, bool isOpen) {
  if (!isOpen && !held_.count(place)) return;
  Held& held = held_[place];
  held.isOpen = isOpen;
  held.activeAt = Clock::now();
  held.since = std::min(held.since, held.activeAt);
}

void Settling::noteHintsLost() {
  for (auto& [place, held] : held_) held.isOpen = false;
}

void Settling::noteScanned(const Place& place, const Moment& scan) {
  const auto held = held_.find(place);
  if (held == held_.end() || held->second.scannedAt == scan.time) return;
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
  for (; !timers_.empty() && nextDueAt() <= now; timers_.erase(timers_.begin()))
    due.push_back(timers_.begin()->second);
  return due;
}

Time Settling::quietAt() const {
  Time latest{};
  for (const auto& [place, held] : held_) latest = std::max(latest, held.quietAt);
  return latest;
}

}  // namespace hoststate::watch
