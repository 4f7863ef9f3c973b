#include "watch/events/scan_scheduler.h"

#include <poll.h>

#include <algorithm>

#include "watch/scan/orphans.h"

namespace hoststate::watch::events {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxStuckJobs = 16;
constexpr int kTickMs = 4;
// Counted in ticks that we saw pass, so that a process that was stopped does not look stalled.
// It doubles each time a check stalls, so that a mount that is only slow gets its turn.
constexpr uint64_t kStallTicks = 125;
constexpr uint8_t kMostDoublings = 6;
constexpr auto kThreadRetryTime = milliseconds(100);

}  // namespace

ScanScheduler::ScanScheduler(Tree& tree, EventBuffer& buffer, const Settings& settings,
                             std::shared_ptr<const Fd> inotify, std::shared_ptr<Channel> channel)
    : tree_(tree),
      buffer_(buffer),
      settings_(settings),
      inotify_(std::move(inotify)),
      channel_(std::move(channel)),
      pool_(std::make_shared<Pool>(kMaxStuckJobs)) {}

ScanScheduler::~ScanScheduler() {
  pool_->close();
  for (const Stuck& stuck : stuck_) {
    if (!stuck.mount.empty()) addOrphan(stuck.job, stuck.mount, tree_.mounts());
  }
  // A stuck inotify_add_watch keeps the instance open, so closing ours would not free the watches.
  if (!stuck_.empty()) tree_.watches().releaseAll();
}

bool ScanScheduler::runDueChecks(std::unique_lock<std::mutex>& treeLock) {
  checkStuckJobs();
  if (tree_.checks().empty()) return false;
  std::vector<Task> tasks;
  std::vector<Tree::TaskOrigin> origins;
  std::vector<uint8_t> stalls;
  const Time now = Clock::now();
  tree_.checks().forEach([&](Node* parent, const std::string& name, Check& check) {
    if (check.isParked || check.dueAt > now) return;
    Task task = tree_.taskFor(parent, name, check);
    check.isParked = isBehindStuckCall(task);
    if (check.isParked) return;
    check.task = ++lastTask_;
    tasks.push_back(std::move(task));
    origins.push_back({parent, name, check.task});
    stalls.push_back(check.stalls);
  });
  if (tasks.empty()) return false;

  const auto job =
      std::make_shared<ScanJob>(inotify_, ancestors_, channel_, settings_, std::move(tasks));
  job->setQueueDrainer([this] { buffer_.fill(true); });
  tree_.beginPass();
  if (const Status started = pool_->submit({0, {}, [job] { job->run(); }}); !started) {
    for (const Tree::TaskOrigin& origin : origins) {
      tree_.checks().find(origin.parent, origin.name)->dueAt = now + kThreadRetryTime;
    }
    return false;
  }
  treeLock.unlock();
  const std::optional<Time> stalledAt = await(*job, stalls);
  treeLock.lock();

  const size_t finished = job->finished();
  if (stalledAt) {
    const std::string path = job->currentPath();
    stuck_.push_back(
        {job, path, std::string(tree_.mounts().holding(path)), *stalledAt + settings_.timeout});
  }
  if (stalledAt && finished < origins.size()) {
    Check& check = *tree_.checks().find(origins[finished].parent, origins[finished].name);
    check.isParked = true;
    check.stalls = std::min<uint8_t>(check.stalls + 1, kMostDoublings);
  }
  for (size_t i = 0; i < finished; ++i) tree_.applyResult(origins[i], job->result(i));
  tree_.endPass();
  tree_.watches().markMaybeUnused(job->takeWatches());
  return true;
}

std::optional<Time> ScanScheduler::await(ScanJob& job, const std::vector<uint8_t>& stalls) {
  uint64_t progress = 0;
  uint64_t idleTicks = 0;
  Time progressAt = Clock::now();
  while (!job.isOver()) {
    const bool isClosing = channel_->isClosing();
    if (isClosing) job.abandon();
    const uint8_t doublings = isClosing ? 0 : stalls[std::min(job.finished(), stalls.size() - 1)];
    if (idleTicks >= kStallTicks << doublings) {
      job.abandon();
      return progressAt;
    }
    pollfd wakeFd{channel_->wakeFd(), POLLIN, 0};
    if (poll(&wakeFd, 1, kTickMs) > 0) {
      channel_->drainWakeFd();
      continue;
    }
    job.drainQueue();
    ++idleTicks;
    if (const uint64_t now = job.progress(); now != progress) {
      progress = now;
      idleTicks = 0;
      progressAt = Clock::now();
    }
  }
  return std::nullopt;
}

void ScanScheduler::checkStuckJobs() {
  for (auto stuck = stuck_.begin(); stuck != stuck_.end();) {
    if (stuck->job->isOver()) {
      tree_.watches().markMaybeUnused(stuck->job->takeWatches());
      stuck = stuck_.erase(stuck);
      unparkAll();
      continue;
    }
    if (stuck->reportAt <= Clock::now()) {
      stuck->reportAt = kNever;
      bool isAwaited = false;
      tree_.checks().forEach(
          [&](Node*, const std::string&, Check& check) { isAwaited |= check.isParked; });
      const Failure failure{ETIME, "scandir", stuck->path};
      if (isAwaited) tree_.output().notices.push_back({Notice::Kind::kError, 0, failure});
    }
    ++stuck;
  }
}

void ScanScheduler::noteMountChange(const std::string& point) {
  for (Stuck& stuck : stuck_) {
    if (stuck.mount.empty() || !isWithin(stuck.path, point)) continue;
    stuck.mount.clear();
    stuck.reportAt = kNever;
    unparkAll();
  }
}

void ScanScheduler::unparkAll() {
  tree_.checks().forEach([](Node*, const std::string&, Check& check) { check.isParked = false; });
}

bool ScanScheduler::isBehindStuckCall(const Task& task) {
  if (stuck_.empty()) return false;
  if (stuck_.size() >= kMaxStuckJobs) return true;
  const std::string path = task.isRoot() ? task.path : childPath(task.parentPath, task.name);
  const std::string_view mount = tree_.mounts().holding(path);
  return std::any_of(stuck_.begin(), stuck_.end(),
                     [mount](const Stuck& stuck) { return stuck.mount == mount; });
}

Time ScanScheduler::nextDueAt() {
  Time dueAt = kNever;
  for (const Stuck& stuck : stuck_) dueAt = std::min(dueAt, stuck.reportAt);
  tree_.checks().forEach([&](Node*, const std::string&, const Check& check) {
    if (!check.isParked) dueAt = std::min(dueAt, check.dueAt);
  });
  return dueAt;
}

}  // namespace hoststate::watch::events
