#include "inotify/surveyor.h"

#include <poll.h>

#include <algorithm>

#include "inotify/orphans.h"

namespace hoststate::inotify {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMostStuckSurveys = 16;
constexpr int kTickMs = 4;
// Counted in ticks that we saw pass, so that a process that was stopped does not look stalled.
// It doubles each time a check stalls, so that a mount that is only slow gets its turn.
constexpr uint64_t kStallTicks = 125;
constexpr uint8_t kMostDoublings = 6;
constexpr auto kThreadRetryTime = milliseconds(100);

}  // namespace

Surveyor::Surveyor(Tree& tree, Inbox& inbox, const Settings& settings,
                   std::shared_ptr<const Fd> inotify, std::shared_ptr<Channel> channel)
    : tree_(tree),
      inbox_(inbox),
      settings_(settings),
      inotify_(std::move(inotify)),
      channel_(std::move(channel)),
      pool_(std::make_shared<Pool>(kMostStuckSurveys)) {}

Surveyor::~Surveyor() {
  pool_->close();
  for (const Stuck& stuck : stuck_) {
    if (!stuck.mount.empty()) addOrphan(stuck.survey, stuck.mount, tree_.mounts());
  }
  // A stuck inotify_add_watch keeps the instance open, so closing ours would not free the watches.
  if (!stuck_.empty()) tree_.watches().releaseAll();
}

bool Surveyor::runDueChecks(std::unique_lock<std::mutex>& treeLock) {
  tendStuck();
  if (tree_.checks().empty()) return false;
  std::vector<Task> tasks;
  std::vector<Tree::Ticket> tickets;
  std::vector<uint8_t> stalls;
  const Time now = Clock::now();
  tree_.checks().forEach([&](Node* parent, const std::string& name, Check& check) {
    if (check.isParked || check.dueAt > now) return;
    Task task = tree_.taskFor(parent, name, check);
    check.isParked = isBehindStuckCall(task);
    if (check.isParked) return;
    check.task = ++lastTask_;
    tasks.push_back(std::move(task));
    tickets.push_back({parent, name, check.task});
    stalls.push_back(check.stalls);
  });
  if (tasks.empty()) return false;

  const auto survey = std::make_shared<Survey>(inotify_, channel_, settings_, std::move(tasks));
  survey->setRelief([this] { inbox_.fill(true); });
  tree_.beginPass();
  if (const Status started = pool_->submit({0, {}, [survey] { survey->run(); }}); !started) {
    for (const Tree::Ticket& ticket : tickets) {
      tree_.checks().find(ticket.parent, ticket.name)->dueAt = now + kThreadRetryTime;
    }
    return false;
  }
  treeLock.unlock();
  const std::optional<Time> stalledAt = await(*survey, stalls);
  treeLock.lock();

  const size_t finished = survey->finished();
  if (stalledAt) {
    const std::string path = survey->whereabouts();
    stuck_.push_back(
        {survey, path, std::string(tree_.mounts().holding(path)), *stalledAt + settings_.timeout});
  }
  if (stalledAt && finished < tickets.size()) {
    Check& check = *tree_.checks().find(tickets[finished].parent, tickets[finished].name);
    check.isParked = true;
    check.stalls = std::min<uint8_t>(check.stalls + 1, kMostDoublings);
  }
  for (size_t i = 0; i < finished; ++i) tree_.takeIn(tickets[i], survey->finding(i));
  tree_.endPass();
  tree_.watches().suspect(survey->takeWatches());
  return true;
}

std::optional<Time> Surveyor::await(Survey& survey, const std::vector<uint8_t>& stalls) {
  uint64_t pulse = 0;
  uint64_t idleTicks = 0;
  Time progressAt = Clock::now();
  while (!survey.isOver()) {
    const bool isClosing = channel_->isClosing();
    if (isClosing) survey.abandon();
    const uint8_t doublings =
        isClosing ? 0 : stalls[std::min(survey.finished(), stalls.size() - 1)];
    if (idleTicks >= kStallTicks << doublings) {
      survey.abandon();
      return progressAt;
    }
    pollfd bell{channel_->bell(), POLLIN, 0};
    if (poll(&bell, 1, kTickMs) > 0) {
      channel_->silence();
      continue;
    }
    survey.relieve();
    ++idleTicks;
    if (const uint64_t now = survey.pulse(); now != pulse) {
      pulse = now;
      idleTicks = 0;
      progressAt = Clock::now();
    }
  }
  return std::nullopt;
}

void Surveyor::tendStuck() {
  for (auto stuck = stuck_.begin(); stuck != stuck_.end();) {
    if (stuck->survey->isOver()) {
      tree_.watches().suspect(stuck->survey->takeWatches());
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

void Surveyor::noteMountChange(const std::string& point) {
  for (Stuck& stuck : stuck_) {
    if (stuck.mount.empty() || !isWithin(stuck.path, point)) continue;
    stuck.mount.clear();
    stuck.reportAt = kNever;
    unparkAll();
  }
}

void Surveyor::unparkAll() {
  tree_.checks().forEach([](Node*, const std::string&, Check& check) { check.isParked = false; });
}

bool Surveyor::isBehindStuckCall(const Task& task) {
  if (stuck_.empty()) return false;
  if (stuck_.size() >= kMostStuckSurveys) return true;
  const std::string path = task.isRoot() ? task.path : childPath(task.parentPath, task.name);
  const std::string_view mount = tree_.mounts().holding(path);
  return std::any_of(stuck_.begin(), stuck_.end(),
                     [mount](const Stuck& stuck) { return stuck.mount == mount; });
}

Time Surveyor::nextDueAt() {
  Time dueAt = kNever;
  for (const Stuck& stuck : stuck_) dueAt = std::min(dueAt, stuck.reportAt);
  tree_.checks().forEach([&](Node*, const std::string&, const Check& check) {
    if (!check.isParked) dueAt = std::min(dueAt, check.dueAt);
  });
  return dueAt;
}

}  // namespace hoststate::inotify
