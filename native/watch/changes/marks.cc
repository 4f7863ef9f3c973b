// What gives a reason to scan a name: hints, mounts, polls and hard links.
#include <algorithm>

#include "watch/changes/tracker.h"

namespace hoststate::watch {
namespace {

using Kind = Hint::Kind;

constexpr auto kReadPause = std::chrono::milliseconds(4);
// Past these it is cheaper to scan everything than to remember what to scan.
constexpr size_t kMostMarks = 200'000;
constexpr size_t kMostHints = 200'000;

}  // namespace

Tracker::Lanes::value_type& Tracker::laneNamed(std::string_view name) {
  const auto lane = lanes_.find(name);
  return lane != lanes_.end() ? *lane : *lanes_.try_emplace(std::string(name)).first;
}

Tracker::Lane& Tracker::mark(const Place& place, bool isDeep, const std::string* name) {
  // The route to git's rules for a directory.
  if (place.name.empty()) return mark({place.directory->parent, place.directory->name}, true, name);
  const ScanInfo* info = ScanInfo::of(*place.directory);
  // A directory that only the snapshot knows has to be reached from above.
  if (!info && !place.directory->isTop()) {
    Directory* unseen = place.directory;
    while (!unseen->parent->isTop() && !ScanInfo::of(*unseen->parent)) unseen = unseen->parent;
    return mark({unseen->parent, unseen->name}, true);
  }
  Lane& lane = laneNamed(name   ? *name
                         : info ? std::string_view(*info->lane)
                                : std::string_view())
                   .second;
  lane.marks[place] |= isDeep;
  if (lane.dueAt == kNever) lane.dueAt = Clock::now() + settings_.coalesce;
  if (merging_) lane.waiters.insert(merging_->waiters.begin(), merging_->waiters.end());
  return lane;
}

// Marks as much of the way from `start` to `below` as the tree has.
void Tracker::markPath(Place start, std::string_view below) {
  for (std::string_view name; !(name = takeName(below)).empty() && name != "..";) {
    const Entry* entry = start.entry();
    const ScanInfo* info = entry && entry->directory ? ScanInfo::of(*entry->directory) : nullptr;
    if (!info || info->inherited.depth > settings_.scope.depth) break;
    start = {entry->directory.get(), std::string(name)};
  }
  mark(start, true);
}

void Tracker::markAllRoots() {
  for (const auto& [root, mount] : *roots_) mark({&top_, root}, true);
}

void Tracker::readHints() {
  if (!backend_) return;
  const std::vector<Hint> hints = backend_->read();
  if (std::exchange(isHintFdReady_, false) || !hints.empty()) readAt_ = Clock::now() + kReadPause;
  if (hints.empty()) return;
  for (const Hint& hint : hints) apply(hint, batch_);
  for (auto& [name, lane] : lanes_) {
    if (lane.running && lane.running->scan->backend) {
      std::vector<Hint>& missed = lane.running->hints;
      missed.insert(missed.end(), hints.begin(), hints.end());
      if (missed.size() > kMostHints) missed = {{Kind::kLost, -1, {}}};
    }
    if (lane.marks.size() <= kMostMarks) continue;
    for (const auto& [place, isDeep] : std::exchange(lane.marks, {})) writers_.forget(place);
    markEverything();
  }
}

void Tracker::markEverything() {
  for (Entry& root : top_.entries()) writers_.distrust(root);
  markAllRoots();
}

void Tracker::apply(const Hint& hint, uint32_t unreadBatch) {
  if (hint.kind == Kind::kLost) {
    pids_.clear();
    settling_.noteHintsLost();
    return markEverything();
  }
  if (hint.kind == Kind::kMarker) {
    handled_ = std::max(handled_, static_cast<uint32_t>(hint.watch));
    return;
  }
  if (!hint.name.empty()) pids_.note(hint);
  const bool isOfName =
      hint.kind == Kind::kCame || hint.kind == Kind::kLeft || hint.kind == Kind::kEnded;
  coverage_.forEachPlace(hint, [&](const Place& place, bool isOnTheWay) {
    mark(place, isOfName);
    if (settings_.scope.gitignore && GitRules::isSource(place.name)) {
      mark({place.directory->parent, place.directory->name}, true);
    }
    if (isOnTheWay && (!hint.name.empty() || place.name.empty())) return;
    if (hint.name.empty()) pids_.note({hint.kind, watchOf(*place.directory), place.name, hint.pid});
    if (isOfName) writers_.noteReplaced(place);
    if (hint.kind == Kind::kWritten || hint.kind == Kind::kClosed)
      noteWrite(place, hint.kind == Kind::kWritten, unreadBatch);
    if (hint.kind == Kind::kLeft) noteLeft(place);
  });
}

// A change whatever the stats say: they are set when a write starts, and hardly at all by mmap.
void Tracker::noteWrite(const Place& place, bool isOpen, uint32_t unreadBatch) {
  const Entry* entry = place.entry();
  writers_.noteHint(place, isOpen, !entry || entry->toldIn < unreadBatch);
  if (settings_.settle > 0) settling_.noteWrite(place, isOpen);
}

// A consumer that is at work on its batch, or has yet to get it, may come for these where they no
// longer are.
void Tracker::noteLeft(const Place& place) {
  Entry* entry = place.entry();
  if (!entry || (handled_ >= sent_ && changes_.empty())) return;
  const auto markIfUnread = [this](Directory& directory, Entry& each) {
    if (each.toldIn > handled_ && !each.directory) markStale(directory, each);
  };
  markIfUnread(*place.directory, *entry);
  if (!entry->directory) return;
  forEachDirectory(*entry->directory, [&](Directory& directory) {
    for (Entry& each : directory.entries()) markIfUnread(directory, each);
  });
}

void Tracker::markStale(Directory& directory, Entry& entry) {
  if (entry.has(Entry::kStale)) return;
  entry.flags |= Entry::kStale;
  changes_.push_back({Change::Type::kNoted, uint8_t(entry.flags & Entry::kStored), entry.stats,
                      directory.pathOf(entry.name)});
}

void Tracker::followMounts(bool mayHaveMoved) {
  const std::vector<std::string> points = mounts_.refresh(mayHaveMoved);
  if (points.empty()) return;
  for (auto& [name, lane] : lanes_) {
    if (!lane.running) continue;
    lane.running->sawMountsChange = true;
    lane.running->mountPoints.insert(lane.running->mountPoints.end(), points.begin(), points.end());
    if (std::count(points.begin(), points.end(), name) != 0) abandonScan(lane);
  }
  for (const std::string& point : points) markMountPoint(point);
}

void Tracker::markMountPoint(const std::string& point) {
  coverage_.forEachRouteAt(
      point, [this](const Place& place, std::string_view below) { markPath(place, below); });
}

// Visits each place that nothing announces, with whether that holds for all below it, and its lane.
template <typename Visit>
void Tracker::forEachPolled(Visit visit) {
  for (const auto& [place, lane] : unreadable_) visit(place, true, lane);
  for (const Place& place : coverage_.unwatchedRoutes())
    visit(place, false, coverage_.routes().at(place).lane);
  for (Directory* directory : coverage_.unwatched()) {
    const std::string* lane = ScanInfo::of(*directory)->lane;
    if (coverage_.unwatched().count(directory->parent) &&
        ScanInfo::of(*directory->parent)->lane == lane)
      continue;
    visit(Place{directory->parent, directory->name}, true, lane);
  }
}

void Tracker::markPolled(const std::string* only) {
  forEachPolled([&](const Place& place, bool isDeep, const std::string* lane) {
    if (!only || lane == only) mark(place, isDeep, lane).hasPolled = true;
  });
}

void Tracker::schedulePolls() {
  if (settings_.poll == Poll::kNever || settings_.isOneScan()) return;
  const Time now = Clock::now();
  forEachPolled([&](const Place&, bool, const std::string* name) {
    Lane& lane = laneNamed(*name).second;
    if (lane.pollAt == kNever) lane.pollAt = now + settings_.pollEvery;
  });
}

// A write is announced only for the name that it went through.
void Tracker::markOtherNames(const Merge::LinkedInodes& inodes, int round) {
  forEachDirectory(top_, [&](Directory& directory) {
    for (Entry& entry : directory.entries()) {
      if (entry.directory || entry.toldIn == batch_) continue;
      const auto linked = inodes.find(entry.stats.inode);
      if (linked == inodes.end()) continue;
      if (linked->second) markStale(directory, entry);
      mark({&directory, entry.name}, false).linkRound = std::min(round, INT8_MAX);
    }
  });
}

}  // namespace hoststate::watch
