// The loop, and what it sends.
#include "watch/changes/tracker.h"

#include <poll.h>

#include <algorithm>

namespace hoststate::watch {
namespace {

using std::chrono::milliseconds;

}  // namespace

Tracker::Tracker(const ChangeSettings& settings, std::shared_ptr<Backend> backend,
                 std::shared_ptr<Channel> channel)
    : settings_(settings),
      backend_(std::move(backend)),
      channel_(std::move(channel)),
      output_(settings, channel_),
      coverage_(backend_),
      settling_(settings.settle, settings.maxWait) {
  if (!backend_) return;
  // What is moved after the consumer is done with a batch must not count as moved under its hands.
  channel_->onSend([backend = backend_](const Command& command) {
    const bool isDone =
        command.kind == Command::Kind::kNext || command.kind == Command::Kind::kCommit;
    if (isDone) backend->mark(static_cast<int>(command.batch));
  });
}

Watcher::MakeLoop Tracker::prepare(ChangeSettings settings, std::shared_ptr<Backend> backend) {
  return [settings, backend](const std::shared_ptr<Channel>& channel) {
    return std::make_unique<Tracker>(settings, backend, channel);
  };
}

Tracker::~Tracker() {
  // A stuck call can keep the back end open, so closing it would not free the watches.
  if (pool_.close() && backend_) coverage_.releaseAll();
  if (backend_) backend_->close();
  output_.close();
}

void Tracker::run(std::unique_lock<std::mutex>& lock) {
  while (!channel_->isClosing()) {
    for (Command& command : channel_->takeCommands()) accept(std::move(command));
    if (isLoading_) takeSnapshot();
    readHints();
    followMounts();
    const Time now = Clock::now();
    const bool isTick = now >= tickAt_;
    if (isTick) tickAt_ = now + ScanPool::kTick;
    for (auto& [name, lane] : lanes_) {
      if (lane.running && !isLoading_) checkScan(name, lane, isTick);
    }
    for (const Place& place : coverage_.takeLinksToFollow()) mark(place, true);
    for (const Place& place : settling_.takeDue(now)) mark(place, false).dueAt = now;
    replyToFinished();
    for (auto& [name, lane] : lanes_) {
      if (lane.running) continue;
      if (isWanted_ && lane.pollAt <= now) {
        lane.pollAt = kNever;
        markPolled(&name);
        lane.dueAt = now;
      }
      if (!lane.waiters.empty() || (isWanted_ && lane.dueAt <= now)) startScan(name, lane);
    }
    replyToFinished();
    wait(lock);
  }
}

void Tracker::wait(std::unique_lock<std::mutex>& lock) {
  const Time now = Clock::now();
  // Hints come in bursts, and waking for each costs more than they do.
  const bool isResting = readAt_ > now;
  Time until = std::min(settling_.nextDueAt(), isResting ? readAt_ : kNever);
  for (const auto& [id, request] : requests_) until = std::min(until, request.resumeAt);
  for (const auto& [name, lane] : lanes_) {
    if (lane.running) {
      until = std::min(until, tickAt_);
    } else if (!lane.waiters.empty()) {
      until = now;
    } else if (isWanted_) {
      until = std::min({until, lane.dueAt, lane.pollAt});
    }
  }
  const auto timeout = std::chrono::ceil<milliseconds>(std::max(until, now) - now);
  pollfd fds[] = {{channel_->wakeFd(), POLLIN, 0},
                  {mounts_.fd(), POLLIN, 0},
                  {backend_ && !isResting ? backend_->fd() : -1, POLLIN, 0}};
  lock.unlock();
  poll(fds, std::size(fds), until == kNever ? -1 : std::min<int64_t>(timeout.count(), INT32_MAX));
  lock.lock();
  if (fds[0].revents) channel_->drainWakeFd();
  // Also if none of it is about our tree, as with a mark on a whole filesystem.
  if (fds[2].revents) isHintFdReady_ = true;
}

// The first batch is whole, so nothing is sent before all lanes have had their first scan.
void Tracker::flush() {
  const bool reportsAll =
      settings_.initial || settings_.snapshotUse != ChangeSettings::SnapshotUse::kNone;
  if (!reportsAll || opening_.empty()) sendChanges();
}

void Tracker::sendChanges() {
  if (!isStarted_) return;
  if (std::exchange(haveMountsMoved_, false)) output_.noteMounts(*roots_, batch_);
  if (changes_.empty()) return;
  for (const Change& change : changes_) {
    if (change.type == Change::Type::kMoved) moves_.push_back({batch_, change.from, change.path});
    if (change.isSilent()) continue;
    sent_ = batch_;
    isWanted_ = false;
  }
  output_.send(batch_++, std::exchange(changes_, {}));
}

// Once, for as long as the failure lasts.
void Tracker::report(const Place& place, const Failure& failure) {
  const auto before = reportedBefore_.find(place);
  const bool isKnown = std::exchange(reported_[place], failure.code) == failure.code ||
                       (before != reportedBefore_.end() && before->second == failure.code);
  if (isKnown) return;
  output_.send(
      {Notice::Kind::kError, 0, failure, coverage_.watches() + coverage_.unwatched().size()});
}

RootMounts& Tracker::rootsToChange() {
  if (std::exchange(areRootsShared_, false)) roots_ = std::make_shared<RootMounts>(*roots_);
  return *roots_;
}

std::string_view Tracker::rootOf(const Place& place) const {
  if (place.directory->isTop()) return place.name;
  const Directory* root = place.directory;
  while (!root->parent->isTop()) root = root->parent;
  return root->name;
}

std::vector<std::string> Tracker::watched() {
  std::vector<std::string> paths;
  forEachDirectory(top_, [&](const Directory& directory) {
    const ScanInfo* info = ScanInfo::of(directory);
    if (info && info->error == 0 && info->inherited.depth <= settings_.scope.depth)
      paths.push_back(directory.path());
  });
  return paths;
}

}  // namespace hoststate::watch
