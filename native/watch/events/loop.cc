#include "watch/events/loop.h"

#include <poll.h>

#include <algorithm>

#include "base/syscalls.h"
#include "watch/events/requests.h"
#include "watch/events/scan_scheduler.h"
#include "watch/inotify/ancestors.h"
#include "watch/inotify/read_batcher.h"

namespace hoststate::watch::events {
namespace {

using std::chrono::milliseconds;

// One last check after activity. It also dates the empty queue past the stamps of the files just
// written, so that a later overflow does not report them again.
constexpr auto kIdleDelay = milliseconds(30);

// It holds the instances weakly, or each stuck scan would use up one of the user's few.
class EventWatches final : public WatchSource {
 public:
  EventWatches(const std::shared_ptr<const Fd>& inotify,
               const std::shared_ptr<Ancestors>& ancestors, uint32_t mask)
      : inotify_(inotify), ancestors_(ancestors), mask_(mask) {}

  int watch(const Fd& inode, Interest interest) override {
    if (interest == Interest::kAncestor || interest == Interest::kParent) {
      const std::shared_ptr<Ancestors> ancestors = ancestors_.lock();
      return ancestors && ancestors->mark(inode, interest == Interest::kParent) ? Step::kCovered
                                                                                : -ENOTSUP;
    }
    const std::shared_ptr<const Fd> inotify = inotify_.lock();
    if (!inotify) return -ECANCELED;
    // A mounted file lives on when its own name is removed.
    if (interest == Interest::kFile) return addWatch(*inotify, inode, mask_, false);
    if (interest == Interest::kRuleFile) return addWatch(*inotify, inode, IN_CLOSE_WRITE, false);
    const uint32_t mask =
        interest == Interest::kDirectory ? mask_ | IN_EXCL_UNLINK : kNameEvents | IN_ATTRIB;
    return addWatch(*inotify, inode, mask, true);
  }

  void rest() override { leaveDirectory(); }
  void release(int wd) override { inotify_rm_watch(inotify_.lock()->get(), wd); }

 private:
  const std::weak_ptr<const Fd> inotify_;
  const std::weak_ptr<Ancestors> ancestors_;
  const uint32_t mask_;
};

class EventLoop final : public Watcher::Loop {
 public:
  EventLoop(const Settings& settings, const std::shared_ptr<const Fd>& inotify,
            const std::shared_ptr<Channel>& channel)
      : inotify_(inotify->get()),
        channel_(*channel),
        buffer_(inotify_),
        source_(std::make_shared<EventWatches>(inotify, ancestors_, settings.kernelMask())),
        tree_(settings, source_),
        requests_(tree_),
        scheduler_(tree_, buffer_, settings, source_, channel) {}

  std::vector<std::string> watched() override { return tree_.watched(); }

  void run(std::unique_lock<std::mutex>& lock) override {
    while (!channel_.isClosing()) {
      for (Command& command : channel_.takeCommands()) requests_.accept(std::move(command));
      // The kernel's queue then fills and overflows, and the usual recovery makes up for it.
      const bool isHeldBack = requests_.empty() && channel_.isBackedUp();
      const bool hasScanned = !isHeldBack && catchUp(lock);
      requests_.replyToFinished();
      tree_.releaseUnusedWatches();
      channel_.publish(std::move(tree_.output()));
      // A scan drains the wake-up eventfd and buffers events, so loop again before polling.
      const bool hasMore =
          hasScanned ? !batcher_.isBurst() || !requests_.empty() : !buffer_.isCurrent();
      if (isHeldBack || !hasMore) wait(lock, isHeldBack);
    }
  }

 private:
  // Returns whether it went to the disk, during which more may have come.
  bool catchUp(std::unique_lock<std::mutex>& lock) {
    const uint64_t round = tree_.nextRound();
    const bool isSync = requests_.takeNewSync();
    if (isSync) {
      mountsChanged_ = true;
      tree_.checkUnannounced();
    }
    readEvents(lock);
    if (isSync || Clock::now() >= idleAt_) tree_.checkCreated(isSync);
    if (Clock::now() >= idleAt_) {
      idleAt_ = kNever;
      tree_.checkWhenIdle();
    }
    if (mountsChanged_ || tree_.mayHaveMovedMounts) followMounts();
    requests_.noteProgress(buffer_, round);
    // First, since what they free may be needed under the watch limit.
    tree_.releaseUnusedWatches();
    if (!scheduler_.runDueChecks(lock)) return false;
    batcher_.count(buffer_.fill(true), Clock::now());
    if (buffer_.empty() && buffer_.isCurrent()) tree_.markCaughtUp();
    followMounts();
    idleAt_ = Clock::now() + kIdleDelay;
    return true;
  }

  void readEvents(std::unique_lock<std::mutex>& lock) {
    const size_t count = buffer_.fill(false);
    // First, or the events of a tree that was carried off would come under the root's path.
    if (ancestors_->takeMoved()) {
      tree_.checkUnannounced();
      if (scheduler_.runDueChecks(lock)) {
        buffer_.fill(true);
        channel_.wake();
      }
    }
    const Time now = Clock::now();
    batcher_.count(count, now);
    if (count > 0) idleAt_ = now + kIdleDelay;
    while (const std::optional<PairedEvent> change = buffer_.next()) {
      if (change->event.mask & IN_Q_OVERFLOW) {
        tree_.recoverFromOverflow(buffer_.lossBegan());
      } else {
        tree_.apply(*change);
      }
    }
    if (buffer_.empty() && buffer_.isCurrent()) tree_.markCaughtUp();
  }

  void followMounts() {
    mountsChanged_ = false;
    for (const std::string& point :
         tree_.mounts().refresh(std::exchange(tree_.mayHaveMovedMounts, false))) {
      scheduler_.noteMountChange(point);
      tree_.checkMountPoint(point);
    }
  }

  void wait(std::unique_lock<std::mutex>& lock, bool isHeldBack) {
    const Time now = Clock::now();
    Time until =
        std::min({idleAt_, buffer_.waitsUntil(), scheduler_.nextDueAt(), batcher_.nextReadAt()});
    if (isHeldBack) until = kNever;
    const auto timeout = std::chrono::ceil<milliseconds>(std::max(until, now) - now);
    pollfd fds[] = {{channel_.wakeFd(), POLLIN, 0},
                    {isHeldBack ? -1 : tree_.mounts().fd(), POLLIN, 0},
                    {isHeldBack ? -1 : ancestors_->fd(), POLLIN, 0},
                    {isHeldBack || batcher_.isBurst() ? -1 : inotify_, POLLIN, 0}};
    lock.unlock();
    poll(fds, std::size(fds), until == kNever ? -1 : std::min<int64_t>(timeout.count(), INT32_MAX));
    lock.lock();
    if (fds[0].revents) channel_.drainWakeFd();
    mountsChanged_ |= fds[1].revents != 0;
  }

  const int inotify_;
  Channel& channel_;
  EventBuffer buffer_;
  const std::shared_ptr<Ancestors> ancestors_ = std::make_shared<Ancestors>();
  const std::shared_ptr<WatchSource> source_;
  Tree tree_;
  Requests requests_;
  ScanScheduler scheduler_;
  ReadBatcher batcher_;
  Time idleAt_ = kNever;
  bool mountsChanged_ = false;
};

}  // namespace

Result<Watcher::MakeLoop> prepareLoop(Settings settings) {
  const bool usesInotify = settings.poll != Poll::kAlways && isAllowed(Syscall::kInotifyInit1);
  Fd fd(usesInotify ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1);
  if (!fd && settings.poll == Poll::kNever) return lastFailure("inotify_init1");
  if (!fd) settings.poll = Poll::kAlways;
  const auto inotify = std::make_shared<const Fd>(std::move(fd));
  return Watcher::MakeLoop([settings, inotify](const std::shared_ptr<Channel>& channel) {
    return std::make_unique<EventLoop>(settings, inotify, channel);
  });
}

}  // namespace hoststate::watch::events
