#include "watch/events/scan_scheduler.h"

#include <poll.h>

#include <algorithm>

namespace hoststate::watch::events {
namespace {

constexpr std::chrono::milliseconds kAwaitTick{4};
// The time to a stall doubles with each, so that a mount that is only slow gets its turn.
constexpr uint8_t kMostDoublings = 6;

}  // namespace

ScanScheduler::ScanScheduler(Tree& tree, EventBuffer& buffer, const Settings& settings,
                             std::shared_ptr<WatchSource> source, std::shared_ptr<Channel> channel)
    : tree_(tree),
      buffer_(buffer),
      settings_(settings),
      source_(std::move(source)),
      channel_(std::move(channel)),
      pool_(channel_, tree.mounts(), tree.watches().linkOwners()) {}

// A stuck inotify_add_watch keeps the instance open, so closing ours would not free the watches.
ScanScheduler::~ScanScheduler() {
  if (!pool_.close()) return;
  for (auto& [mount, running] : running_)
    tree_.watches().markMaybeUnused(running.scan->takeWatches());
  tree_.watches().releaseAll();
}

bool ScanScheduler::runDueChecks(std::unique_lock<std::mutex>& treeLock) {
  bool hasScanned = followRunning();
  if (pollAt_ <= Clock::now()) {
    pollAt_ = kNever;
    tree_.checkPolled();
  }
  if (std::exchange(mayUnpark_, false))
    tree_.checks().forEach([](Node*, const std::string&, Check& check) { check.isParked = false; });
  std::set<Lane> done;
  for (bool hasMore = !tree_.checks().empty(); hasMore && !channel_->isClosing();) {
    Running running = collect(done, hasMore);
    if (running.scan) hasScanned |= run(std::move(running), treeLock);
  }
  if (pollAt_ == kNever && tree_.needsPolling()) pollAt_ = Clock::now() + settings_.pollEvery;
  return hasScanned;
}

// Those that a scan of another lane does not enter: the remote ones, and any with a stuck scan.
std::shared_ptr<const MountPoints::Points> ScanScheduler::isolatedMounts() const {
  if (running_.empty()) return tree_.mounts().remote();
  auto points = std::make_shared<MountPoints::Points>(*tree_.mounts().remote());
  for (const auto& [mount, running] : running_) points->insert(mount);
  points->erase("");
  return points;
}

ScanScheduler::Lane ScanScheduler::laneOf(Node* parent, const std::string& name, const Check& check,
                                          const MountPoints::Points& isolated) {
  std::string mount = check.lane;
  if (!isolated.count(mount)) {
    mount = isolated.empty()
                ? ""
                : nearestRoot(isolated, parent ? childPath(tree_.realPathOf(parent), name) : name);
  }
  return {mount, check.isPoll || (parent && parent->isPolled) || settings_.poll == Poll::kAlways ||
                     (settings_.poll == Poll::kAuto && !mount.empty())};
}

ScanScheduler::Running ScanScheduler::collect(std::set<Lane>& done, bool& hasMore) {
  const auto isolated = isolatedMounts();
  const Time now = Clock::now();
  const bool isFull = pool_.isFull();
  mayUnpark_ |= isFull;
  hasMore = false;
  Running running{nullptr, {}, ++lastScan_};
  Lane chosen;
  tree_.checks().forEach([&](Node* parent, const std::string& name, Check& check) {
    if (check.isParked || check.dueAt > now) return;
    const Lane lane = laneOf(parent, name, check, *isolated);
    check.isParked = (pool_.isDead(lane.first) && tree_.failOpening(parent, name)) || isFull ||
                     (lane != Lane() && running_.count(lane.first));
    if (check.isParked || done.count(lane)) return;
    if (!running.scan) {
      running.scan = std::make_shared<NameScan>(settings_);
      chosen = lane;
    }
    hasMore |= lane != chosen;
    if (lane != chosen) return;
    NameScan& scan = *running.scan;
    // Each root is a task, so that only a few are open at a time.
    if (!parent || running.parents.empty() || running.parents.back() != parent) {
      running.parents.push_back(parent);
      scan.tasks.push_back(tree_.taskFor(parent));
      scan.lookups.emplace_back();
    }
    if (!parent) scan.scope.marksParents |= tree_.findRoot(name)->isEmpty();
    scan.tasks.back().names.push_back(name);
    scan.lookups.back().push_back(tree_.lookupFor(parent, name, check, lane.second));
    check.scan = running.id;
    check.againRound = 0;
    check.isParked = lane.second;
    running.stalls = std::max(running.stalls, check.stalls);
  });
  if (!running.scan) return running;
  done.insert(chosen);
  running.scan->lane = running.path = chosen.first;
  running.scan->remoteMounts = isolated;
  if (!chosen.second) running.scan->backend = source_;
  return running;
}

// Those that are still the scan's own: the tree may have dropped or replaced any.
template <typename Visit>
void ScanScheduler::forEachCheck(const Running& running, Visit visit) {
  for (size_t task = 0; task < running.parents.size(); ++task) {
    const std::vector<std::string>& names = running.scan->tasks[task].names;
    for (size_t i = 0; i < names.size(); ++i) {
      Check* check = tree_.checks().find(running.parents[task], names[i]);
      if (check && check->scan == running.id)
        visit(Place{running.parents[task], names[i]}, *check, running.scan->lookups[task][i]);
    }
  }
}

bool ScanScheduler::run(Running running, std::unique_lock<std::mutex>& treeLock) {
  NameScan& scan = *running.scan;
  if (scan.backend) scan.setQueueDrainer([this] { buffer_.fill(true); });
  if (!pool_.start(running.scan)) {
    forEachCheck(running, [](const Place&, Check& check, Lookup&) {
      check.isParked = false;
      check.dueAt = Clock::now() + ScanPool::kTick;
    });
    return false;
  }
  if (!scan.backend) {
    running_.emplace(scan.lane, std::move(running));
    return false;
  }
  treeLock.unlock();
  await(running);
  scan.setQueueDrainer(nullptr);
  treeLock.lock();
  if (scan.isOver) {
    finish(running);
  } else if (channel_->isClosing()) {
    running_.insert_or_assign(scan.lane, std::move(running));
  } else {
    abandon(std::move(running));
  }
  return true;
}

void ScanScheduler::await(const Running& running) {
  NameScan& scan = *running.scan;
  while (!scan.isOver && !channel_->isClosing()) {
    pollfd wakeFd{channel_->wakeFd(), POLLIN, 0};
    if (poll(&wakeFd, 1, kAwaitTick.count()) > 0) {
      channel_->drainWakeFd();
      continue;
    }
    scan.drainQueue();
    if (scan.noteTick(kAwaitTick) >= ScanPool::kStallTime * (1 << running.stalls)) return;
  }
}

void ScanScheduler::finish(const Running& running) {
  tree_.beginPass();
  forEachCheck(running, [this](const Place& place, Check& check, Lookup& lookup) {
    tree_.applyResult(place, check, lookup);
  });
  tree_.endPass();
  tree_.mayHaveMovedMounts |= running.scan->hasMetUnknownMount;
  tree_.watches().markMaybeUnused(running.scan->takeWatches());
}

// Its checks are scanned again, but for those on the mount that it is stuck on.
void ScanScheduler::abandon(Running running) {
  NameScan& scan = *running.scan;
  scan.isAbandoned = true;
  mayUnpark_ = true;
  forEachCheck(running, [](const Place&, Check& check, Lookup&) {
    check.stalls = std::min<uint8_t>(check.stalls + 1, kMostDoublings);
  });
  tree_.watches().markMaybeUnused(scan.takeWatches());
  if (scan.lane.empty()) running.path = scan.currentPath();
  const std::string mount(scan.lane.empty() ? tree_.mounts().holding(running.path) : scan.lane);
  running_.emplace(mount, std::move(running));
}

bool ScanScheduler::followRunning() {
  const bool isTick = !running_.empty() && Clock::now() >= tickAt_;
  if (isTick) tickAt_ = Clock::now() + ScanPool::kTick;
  bool hasEnded = false;
  for (auto next = running_.begin(); next != running_.end();) {
    const auto each = next++;
    Running& running = each->second;
    NameScan& scan = *running.scan;
    if (scan.isOver) {
      if (!scan.isAbandoned) finish(running);
      if (!scan.isAbandoned) pollAt_ = kNever;
      tree_.watches().markMaybeUnused(scan.takeWatches());
      running_.erase(each);
      hasEnded = mayUnpark_ = true;
    } else if (isTick) {
      const auto stalled = scan.noteTick(ScanPool::kTick);
      if (each->first.empty() && stalled >= ScanPool::kStallTime * (1 << running.stalls)) {
        abandon(std::move(running_.extract(each).mapped()));
      } else if (stalled >= settings_.timeout && !std::exchange(running.isReported, true)) {
        tree_.reportStall(running.path.empty() ? scan.currentPath() : running.path);
      }
    }
  }
  return hasEnded;
}

// What it is stuck on is no longer at that path.
void ScanScheduler::noteMountChange(const std::string& point) {
  for (auto each = running_.begin(); each != running_.end();) {
    const bool isMoot = isWithin(each->second.path, point);
    if (isMoot) each->second.scan->isAbandoned = mayUnpark_ = true;
    each = isMoot ? running_.erase(each) : std::next(each);
  }
}

Time ScanScheduler::nextDueAt() {
  Time dueAt = std::min(pollAt_, running_.empty() ? kNever : tickAt_);
  tree_.checks().forEach([&](Node*, const std::string&, const Check& check) {
    if (!check.isParked) dueAt = std::min(dueAt, check.dueAt);
  });
  return dueAt;
}

}  // namespace hoststate::watch::events
