// Turning marks into scans, and merging what they found.
#include <algorithm>
#include <numeric>

#include "watch/changes/tracker.h"
#include "watch/scan/directory.h"

namespace hoststate::watch {
namespace {

using Use = ChangeSettings::SnapshotUse;

// A scan of a file's other names may find a write, and so lead to one more.
constexpr int kMostLinkRounds = 3;
// A file that is seen for the first time is checked for a writer if it changed this recently.
constexpr Stamp kSmallFileAge = 60 * kSecond, kLargeFileAge = 24 * 3600 * kSecond;
// A stamp may be rounded down by this much.
constexpr Stamp kStampSlack = 2 * kSecond;

std::string realPathOf(const Directory& directory) {
  std::vector<const Directory*> chain;
  const Directory* at = &directory;
  for (; !ScanInfo::of(*at)->extra || ScanInfo::of(*at)->extra->realPath.empty(); at = at->parent)
    chain.push_back(at);
  std::string path = ScanInfo::of(*at)->extra->realPath;
  for (auto each = chain.rbegin(); each != chain.rend(); ++each) appendName(path, (*each)->name);
  return path;
}

bool hasPlaceIn(const std::map<Place, bool>& marks, Directory* directory) {
  const auto first = marks.lower_bound({directory, {}});
  return first != marks.end() && first->first.directory == directory;
}

// As if the scan had not been able to tell.
void setAside(Directory& found, const std::string& name) {
  if (Entry* entry = found.find(name)) found.take(*entry);
  found.omitted.emplace_back(name, Directory::Omission::kUnknown);
}

}  // namespace

void Tracker::startScan(const std::string& name, Lane& lane) {
  lane.dueAt = kNever;
  Running running{std::make_shared<StatsScan>(),
                  std::exchange(lane.marks, {}),
                  {},
                  std::exchange(lane.waiters, {}),
                  {Clock::now(), readClock(), name.empty()},
                  std::exchange(lane.linkRound, 0)};
  if (!opening_.empty() && pool_.isDead(name)) {
    for (const auto& [place, isDeep] : running.marks) {
      if (!opening_.count(rootOf(place))) continue;
      failOrReport(place, {ETIME, "open", std::string(rootOf(place))}, true);
      return;
    }
  }
  addTasks(running);
  StatsScan& scan = *running.scan;
  if (scan.tasks.empty()) return schedulePolls();
  prepareProbe(lane, running.start, scan.probe);
  scan.scope = settings_.scope;
  scan.roots = roots_;
  areRootsShared_ = true;
  scan.lane = name;
  scan.remoteMounts = mounts_.remote();
  if (name.empty() || settings_.poll == Poll::kNever) scan.backend = backend_;
  if (pool_.start(running.scan)) {
    lane.running = std::move(running);
    return;
  }
  // No thread is to be had just now.
  usleep(std::chrono::microseconds(ScanPool::kTick).count());
  lane.marks = std::move(running.marks);
  lane.waiters = std::move(running.waiters);
  lane.dueAt = Clock::now();
}

void Tracker::prepareProbe(Lane& lane, const Settling::Moment& start, WriterProbe& probe) {
  if (settings_.snapshotUse == Use::kCompare) return;
  probe.inodes = std::exchange(lane.toProbe, {});
  writers_.prepare(probe, top_);
  if (settings_.settle > 0)
    probe.settledAt = start.isOurClock ? start.stamp - settings_.settle / 2 : kNoStamp;
  // A lease knows nothing of a server's other clients.
  if (!start.isOurClock) return;
  const bool isPoll = std::exchange(lane.hasPolled, false);
  const bool isPolling = !backend_ || !coverage_.unwatched().empty();
  const bool isFirst = lane.probedUntil == kNoStamp || !opening_.empty();
  const Stamp since = isFirst ? start.stamp - kSmallFileAge : lane.probedUntil - kStampSlack;
  probe.largeSince = isPoll && !isFirst ? since : start.stamp - kLargeFileAge;
  // With hints and no restart to outlast, the close of a small file's writer is heard anyway.
  if (isPolling || settings_.snapshotUse != Use::kNone) probe.smallSince = since;
  if (isPoll || !isPolling || lane.probedUntil == kNoStamp) lane.probedUntil = start.stamp;
}

void Tracker::addTasks(Running& running) {
  const auto isBelowDeepMark = [&running](Directory* directory) {
    for (; !directory->isTop(); directory = directory->parent) {
      const auto mark = running.marks.find({directory->parent, directory->name});
      if (mark != running.marks.end() && mark->second) return true;
    }
    return false;
  };
  Directory* directory = nullptr;
  Scan::Task* task = nullptr;
  for (const auto& [place, isDeep] : running.marks) {
    if (std::exchange(directory, place.directory) != place.directory) {
      // A move may have taken it past the depth since it was marked.
      const ScanInfo* own = ScanInfo::of(*directory);
      const bool isLeftOut = own && own->inherited.depth > settings_.scope.depth;
      task =
          isLeftOut || isBelowDeepMark(directory) ? nullptr : &running.scan->tasks.emplace_back();
      if (task) running.directories.push_back(directory);
      if (task) running.scan->lookups.emplace_back();
      if (task && !directory->isTop()) {
        task->path = directory->path();
        task->realPath = realPathOf(*directory);
        task->stats = directory->parent->find(directory->name)->stats;
        task->inherited = ScanInfo::of(*directory)->inherited;
      }
    }
    if (!task) continue;
    const Entry* known = place.entry();
    const ScanInfo* info = known && known->directory ? ScanInfo::of(*known->directory) : nullptr;
    task->names.push_back(place.name);
    std::optional<Stats>& covered = running.scan->lookups.back().covered.emplace_back();
    if (!isDeep && info && info->error == 0 && !known->has(Entry::kMixed)) covered = known->stats;
  }
}

void Tracker::checkScan(const std::string& name, Lane& lane, bool isTick) {
  Running& running = *lane.running;
  if (running.scan->isOver) {
    // What happened during the scan counts before its result does.
    readHints();
    followMounts(running.scan->hasMetUnknownMount);
    if (lane.running) finishScan(name, lane);
    return;
  }
  if (!isTick) return;
  const auto stalled = running.scan->noteTick(ScanPool::kTick);
  if (stalled < ScanPool::kStallTime) return;
  // It may have walked into a mount that came after it began.
  if (name.empty() && *running.scan->remoteMounts != *mounts_.remote() && !pool_.isFull())
    return abandonScan(lane);
  if (isStarted_ && stalled >= settings_.timeout && !std::exchange(running.isReported, true)) {
    const std::string path = name.empty() ? running.scan->currentPath() : name;
    output_.send({Notice::Kind::kError, 0, Failure{ETIME, "scandir", path}});
  }
}

void Tracker::abandonScan(Lane& lane) {
  Running running = std::move(*lane.running);
  lane.running.reset();
  running.scan->isAbandoned = true;
  coverage_.markMaybeUnused(running.scan->takeWatches());
  // The mount is another by now, so each mark has to find its lane anew.
  merging_ = &running;
  for (const auto& [place, isDeep] : running.marks) mark(place, true);
  merging_ = nullptr;
}

void Tracker::finishScan(const std::string& name, Lane& lane) {
  Running& running = *lane.running;
  merging_ = &running;
  mergingLane_ = &name;
  std::vector<Directory*> unreachable;
  Merge::LinkedInodes linked;
  const uint32_t batch = batch_;
  {
    Merge merge(*this, batch_, settings_.findsMoves, changes_);
    // By path, so that a directory is reported before what is in it.
    const std::vector<Scan::Task>& tasks = running.scan->tasks;
    std::vector<size_t> order(tasks.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&tasks](size_t a, size_t b) { return tasks[a].path < tasks[b].path; });
    for (const size_t i : order) {
      Directory* known = running.directories[i];
      const Scan::Task& task = tasks[i];
      Directory& found = *running.scan->lookups[i].found;
      if (!hasPlaceIn(running.marks, known)) continue;
      if (!found.isListed) {
        unreachable.push_back(known);
        continue;
      }
      for (const std::string& each : task.names) {
        const Place place{known, each};
        if (!known->isTop()) coverage_.dropRoute(place);
        unreadable_.erase(place);
        if (auto failure = reported_.extract(place)) reportedBefore_.insert(std::move(failure));
      }
      if (known->isTop()) checkRootMounts(found);
      takeDetails(*known, *ScanInfo::of(found));
      merge.add(*known, found, task.names);
    }
    merge.finish();
    linked = merge.linkedInodes();
  }
  for (Directory* moved : unreachable) {
    if (hasPlaceIn(running.marks, moved)) mark({moved->parent, moved->name}, true);
  }
  for (const auto& [place, isDeep] : running.marks) {
    settling_.noteScanned(place, running.start);
    writers_.forget(place);
  }
  if (running.scan->backend) pids_.dropUnkept();
  // Or a file that is written without end would keep a sync waiting.
  if (running.linkRound >= kMostLinkRounds) merging_ = nullptr;
  if (!linked.empty() && isStarted_) markOtherNames(linked, running.linkRound + 1);
  merging_ = nullptr;
  reportedBefore_.clear();
  flush();

  const Running finished = std::move(running);
  lane.running.reset();
  const auto mayBeMove = [](const Hint& hint) {
    return hint.kind == Hint::Kind::kLeft || hint.kind == Hint::Kind::kLost;
  };
  if (std::none_of(finished.hints.begin(), finished.hints.end(), mayBeMove)) lane.moved.clear();
  for (const Hint& hint : finished.hints) apply(hint, batch);
  for (const std::string& point : finished.mountPoints) markMountPoint(point);
  coverage_.markMaybeUnused(finished.scan->takeWatches());
  coverage_.releaseUnused();
  schedulePolls();
  // The reply need not wait while a large result is freed.
  replyToFinished();
}

// Sets aside what must not be believed of a root, above all the bare directory under a mount.
void Tracker::checkRootMounts(Directory& found) {
  ScanInfo::Details& details = ScanInfo::of(found)->details();
  for (const auto& [root, route] : details.routes) {
    const Place place{&top_, root};
    const auto listed = roots_->find(root);
    const Entry *now = found.find(root), *known = place.entry();
    if (listed == roots_->end()) {
      setAside(found, root);
      continue;
    }
    const std::string home = listed->second;
    const std::string mount(mounts_.holding(route.realPath));
    const bool isOther = known && (!now || !now->stats.isSameInode(known->stats));
    if (!home.empty() && !mounts_.has(home) && isWithin(home, mount) &&
        (!now || isWithin(route.realPath, home))) {
      failOrReport(place, {ENOMEDIUM, "mount", root, home}, true);
      setAside(found, root);
      const auto isOwn = [&place](const auto& failure) { return failure.first == place.name; };
      details.failures.erase(
          std::remove_if(details.failures.begin(), details.failures.end(), isOwn),
          details.failures.end());
    } else if (isOther && merging_->sawMountsChange && recheckedRoots_.insert(root).second) {
      // It may have been unmounted during the scan.
      setAside(found, root);
      mark(place, true);
    } else {
      recheckedRoots_.erase(root);
      if (now && !now->directory) requireMark(root, route.steps.back().watch);
      // Without a snapshot to protect, a mount on top of a root may come and go like any other.
      const bool isPassing = settings_.snapshotUse == Use::kNone && !home.empty() &&
                             isWithin(mount, home) && mounts_.has(home);
      if (!now || mount == home || isPassing) continue;
      rootsToChange()[root] = mount;
      haveMountsMoved_ = true;
    }
  }
}

// With `backend: 'fanotify'`, inotify may stand in below a root, but not for one.
void Tracker::requireMark(const std::string& root, int watch) {
  const int code = backend_ && opening_.count(root) ? backend_->whyUnmarked(watch) : 0;
  if (code != 0) failOrReport({&top_, root}, {code, "fanotify_mark", root}, true);
}

void Tracker::takeDetails(Directory& known, ScanInfo& info) {
  if (!info.extra) return;
  const auto isCurrent = [&](const std::string& name) {
    return !known.isTop() || roots_->count(name) != 0;
  };
  for (auto& [name, route] : std::exchange(info.extra->routes, {})) {
    if (isCurrent(name)) coverage_.setRoute({&known, name}, {std::move(route), mergingLane_});
  }
  for (const auto& [name, mount] : std::exchange(info.extra->handOvers, {})) {
    if (isCurrent(name)) mark({&known, name}, true, &laneNamed(mount).first).dueAt = Clock::now();
  }
  for (const auto& [name, failure] : std::exchange(info.extra->failures, {})) {
    const Place place{&known, name};
    if (!isCurrent(name)) continue;
    if (!isGone(failure.code)) unreadable_[place] = mergingLane_;
    const bool isMissing = failure.code == ENOENT || failure.code == ENOTDIR;
    if (isMissing && (settings_.allowMissing || !opening_.count(name))) continue;
    failOrReport(
        place, failure,
        known.isTop() || (settings_.isOneScan() && failure.code != EACCES && !failure.symlink));
  }
}

void Tracker::failOrReport(const Place& place, const Failure& failure, bool failsOpening) {
  const auto adding = failsOpening ? opening_.find(rootOf(place)) : opening_.end();
  if (adding == opening_.end()) return report(place, failure);
  std::optional<Failure>& first = requests_.at(adding->second).failure;
  if (!first) first = failure;
}

bool Tracker::isBaseline(Directory& directory, const Entry& found) {
  if (opening_.empty() || settings_.initial) return false;
  if (settings_.snapshotUse == Use::kKeep || settings_.snapshotUse == Use::kCompare) return false;
  const Place place{&directory, found.name};
  return opening_.count(rootOf(place)) && !openingInside_.count(rootOf(place));
}

void Tracker::annotate(Directory& directory, Entry& found) { writers_.annotate(directory, found); }

Merge::Readiness Tracker::readinessOf(Directory& directory, const Entry& found) {
  if (settings_.settle == 0 || !S_ISREG(found.stats.mode)) return Merge::Readiness::kSettled;
  const Place place{&directory, found.name};
  const auto [readiness, needsProbe] = settling_.decide(place, found, merging_->start);
  if (needsProbe) {
    Lane& lane = mark(place, false);
    lane.toProbe.insert(found.stats.inode);
    lane.dueAt = Clock::now();
  }
  if (readiness == Merge::Readiness::kHeldBack) pids_.keep(watchOf(directory), found.name);
  return readiness;
}

// With a snapshot, the consumer keeps a copy, and would delete all that is on the mount from it.
bool Tracker::keepsUnmounted(Directory& directory, const Entry& known, bool isParentGone) {
  if (directory.isTop() ||
      (settings_.snapshotUse != Use::kKeep && settings_.snapshotUse != Use::kCompare))
    return false;
  // While we watch, that takes a deliberate removal, or a move out of the tree.
  if (isParentGone && isStarted_) return false;
  const std::string path = directory.pathOf(known.name);
  failOrReport({&directory, known.name}, {ENOMEDIUM, "mount", path, path}, !isStarted_);
  return true;
}

int Tracker::pidOf(const Directory& directory, const std::string& name) {
  return pids_.find(watchOf(directory), name);
}

bool Tracker::hasRootBelow(std::string_view path) {
  const auto next = roots_->lower_bound(std::string(path) + '/');
  return next != roots_->end() && isWithin(next->first, path);
}

void Tracker::noteMoving(const Place& place) {
  noteLeft(place);
  const Directory* directory = place.entry()->directory.get();
  if (directory) laneNamed(*mergingLane_).second.moved.insert(directory);
}

bool Tracker::hasJustMoved(const Directory& directory) {
  const auto& moved = laneNamed(*mergingLane_).second.moved;
  for (const Directory* at = &directory; at && !moved.empty(); at = at->parent) {
    if (moved.count(at)) return true;
  }
  return false;
}

void Tracker::noteScanned(Directory& known, Directory& found) {
  if (!found.ownerData) return;
  if (&known != &found) {
    coverage_.unbind(known);
    known.ownerData = std::move(found.ownerData);
  }
  ScanInfo& info = *ScanInfo::of(known);
  info.lane = mergingLane_;
  coverage_.bind(known, !found.isBeyondDepth);
  if (found.isListed) {
    coverage_.dropRoutesIn(&known);
    eraseIn(unreadable_, &known);
    eraseIn(reported_, &known, [this](const auto& failure) { reportedBefore_.insert(failure); });
    takeDetails(known, info);
  }
  if (&known == &found) known.omitted = {};
  if (known.parent->isTop()) requireMark(known.name, info.watch);

  const bool isRefused = info.watch < 0 && info.watch != -ENOTSUP && settings_.poll == Poll::kNever;
  const int code = info.error != 0 ? info.error : isRefused ? -info.watch : 0;
  if (code == 0 || isGone(code)) return;
  // Past the watch limit, one error covers all below a directory.
  const ScanInfo* above = ScanInfo::of(*known.parent);
  if (info.error == 0 && above && above->watch == info.watch) return;
  const bool failsOpening =
      known.parent->isTop() || code == ENOSPC || (settings_.isOneScan() && code != EACCES);
  failOrReport({known.parent, known.name},
               {code, info.error != 0 ? "scandir" : "inotify_add_watch", known.path()},
               failsOpening);
}

void Tracker::noteDropped(Directory& directory) {
  coverage_.unbind(directory);
  directory.ownerData.reset();
  coverage_.dropRoutesIn(&directory);
  settling_.forget(&directory);
  writers_.forget(&directory);
  eraseIn(unreadable_, &directory);
  eraseIn(reported_, &directory);
  for (auto& [name, lane] : lanes_) {
    lane.moved.erase(&directory);
    eraseIn(lane.marks, &directory);
    if (lane.running) eraseIn(lane.running->marks, &directory);
  }
}

}  // namespace hoststate::watch
