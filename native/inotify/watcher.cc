#include "inotify/watcher.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/thread.h"
#include "inotify/pace.h"
#include "inotify/requests.h"
#include "inotify/surveyor.h"

namespace hoststate::inotify {
namespace {

using std::chrono::milliseconds;

// One last look after activity. It also dates the empty queue past the stamps of the files just
// written, so that a later overflow does not report them again.
constexpr auto kLull = milliseconds(30);

}  // namespace

class Watcher::Loop {
 public:
  Loop(const Settings& settings, const std::shared_ptr<const Fd>& inotify,
       const std::shared_ptr<Channel>& channel)
      : inotify_(inotify->get()),
        channel_(*channel),
        inbox_(inotify_),
        tree_(settings, inotify_),
        requests_(tree_),
        surveyor_(tree_, inbox_, settings, inotify, channel) {}

  Tree& tree() { return tree_; }

  void run(std::unique_lock<std::mutex>& lock) {
    while (!channel_.isClosing()) {
      for (Command& command : channel_.takeCommands()) requests_.accept(std::move(command));
      // The kernel's queue then fills and overflows, and the usual recovery makes up for it.
      const bool isHeldBack = requests_.empty() && channel_.isBackedUp();
      const bool hasSurveyed = !isHeldBack && catchUp(lock);
      requests_.replyToFinished();
      tree_.releaseUnusedWatches();
      channel_.publish(std::move(tree_.output()));
      // A survey takes the bell's rings, and leaves in the inbox what came meanwhile.
      const bool hasMore =
          hasSurveyed ? !pace_.isBurst() || !requests_.empty() : !inbox_.isCurrent();
      if (isHeldBack || !hasMore) wait(lock, isHeldBack);
    }
  }

 private:
  // Returns whether it went to the disk, during which more may have come.
  bool catchUp(std::unique_lock<std::mutex>& lock) {
    const uint64_t round = tree_.nextRound();
    if (requests_.takeNewSync()) {
      mountsChanged_ |= tree_.mounts().pollChanged();
      tree_.checkUnannounced();
    }
    readEvents();
    if (Clock::now() >= lullAt_) {
      lullAt_ = kNever;
      tree_.checkAfterLull();
    }
    if (mountsChanged_) followMounts();
    requests_.noteProgress(inbox_, round);
    // First, since what they free may be needed under the watch limit.
    tree_.releaseUnusedWatches();
    if (!surveyor_.runDueChecks(lock)) return false;
    pace_.count(inbox_.fill(true), Clock::now());
    if (inbox_.empty() && inbox_.isCurrent()) tree_.markCaughtUp();
    mountsChanged_ |= tree_.mounts().pollChanged();
    lullAt_ = Clock::now() + kLull;
    return true;
  }

  void readEvents() {
    const size_t count = inbox_.fill(false);
    const Time now = Clock::now();
    pace_.count(count, now);
    if (count > 0) lullAt_ = now + kLull;
    while (const std::optional<Change> change = inbox_.next()) {
      if (change->event.mask & IN_Q_OVERFLOW) {
        tree_.recoverFromOverflow(inbox_.lossBegan());
      } else {
        tree_.apply(*change);
      }
    }
    if (inbox_.empty() && inbox_.isCurrent()) tree_.markCaughtUp();
    mountsChanged_ |= tree_.takeMountsMoved();
  }

  void followMounts() {
    mountsChanged_ = false;
    for (const std::string& point : tree_.mounts().refresh()) {
      surveyor_.noteMountChange(point);
      tree_.checkMountPoint(point);
    }
  }

  void wait(std::unique_lock<std::mutex>& lock, bool isHeldBack) {
    const Time now = Clock::now();
    Time until =
        std::min({lullAt_, inbox_.waitsUntil(), surveyor_.nextDueAt(), pace_.nextGulpAt()});
    if (isHeldBack) until = kNever;
    const auto timeout = std::chrono::ceil<milliseconds>(std::max(until, now) - now);
    pollfd fds[] = {{channel_.bell(), POLLIN, 0},
                    {tree_.mounts().fd(), POLLPRI, 0},
                    {isHeldBack || pace_.isBurst() ? -1 : inotify_, POLLIN, 0}};
    lock.unlock();
    poll(fds, std::size(fds), until == kNever ? -1 : std::min<int64_t>(timeout.count(), INT32_MAX));
    lock.lock();
    if (fds[0].revents) channel_.silence();
    mountsChanged_ |= fds[1].revents != 0;
  }

  const int inotify_;
  Channel& channel_;
  Inbox inbox_;
  Tree tree_;
  Requests requests_;
  Surveyor surveyor_;
  Pace pace_;
  Time lullAt_ = kNever;
  bool mountsChanged_ = false;
};

Result<std::shared_ptr<Watcher>> Watcher::start(Settings settings, std::function<void()> wakeJs) {
  auto inotify = std::make_shared<const Fd>(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const Failure refusal = lastFailure("inotify_init1");
  // EMFILE is also what the fd limit gives, so let that show itself first.
  Fd bell(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!bell) return lastFailure("eventfd");
  if (!*inotify) return refusal;

  const std::shared_ptr<Watcher> watcher(new Watcher);
  watcher->channel_ = std::make_shared<Channel>(std::move(bell), std::move(wakeJs));
  const Status started = startAbandonableThread(
      "hoststate-watch",
      [watcher, settings = std::move(settings), inotify = std::move(inotify)]() mutable {
        watcher->run(settings, std::move(inotify));
      });
  if (!started) return started.failure();
  return watcher;
}

Watcher::~Watcher() = default;

void Watcher::run(const Settings& settings, std::shared_ptr<const Fd> inotify) {
  {
    Loop loop(settings, inotify, channel_);
    std::unique_lock lock(mutex_);
    loop_ = &loop;
    loop.run(lock);
    loop_ = nullptr;
  }
  inotify.reset();
  channel_->finish();
}

std::vector<std::string> Watcher::watched() {
  std::lock_guard lock(mutex_);
  return loop_ ? loop_->tree().watched() : std::vector<std::string>();
}

}  // namespace hoststate::inotify
