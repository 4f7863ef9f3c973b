#include "watch/fanotify/backend.h"

#include <sys/epoll.h>

#include "watch/fanotify/group.h"

namespace hoststate::watch::fanotify {
namespace {

class CombinedBackend final : public Backend {
 public:
  CombinedBackend(Fd epoll, std::shared_ptr<Backend> inotify, bool isPreferred)
      : epoll_(std::move(epoll)), inotify_(std::move(inotify)), isPreferred_(isPreferred) {}

  Status start() {
    if (Status heard = inotify_ ? listenTo(inotify_->fd()) : Done{}; !heard) return heard;
    return isPreferred_ ? openGroup() : Done{};
  }

  int watch(const Fd& inode, Interest interest) override {
    // A filesystem that only lies on the way is not worth all its events.
    const bool isInTree = interest == Interest::kDirectory || interest == Interest::kFile;
    const int marked = isPreferred_ && isInTree ? watchByMark(inode, interest, true) : 0;
    if (marked > 0) return marked;
    const int added = inotify_ ? inotify_->watch(inode, interest) : -ENOTSUP;
    if (marked < 0 && added >= 0) {
      std::lock_guard lock(mutex_);
      refusals_[added] = -marked;
    }
    if (marked < 0 || (added != -ENOSPC && added != -ENOTSUP)) return added;
    const int instead = watchByMark(inode, interest, isInTree);
    return instead > 0 ? instead : added;
  }

  int whyUnmarked(int watch) override {
    std::lock_guard lock(mutex_);
    const auto refusal = refusals_.find(watch);
    return refusal == refusals_.end() ? 0 : refusal->second;
  }

  void rest() override {
    if (inotify_) inotify_->rest();
  }

  int fd() const override { return epoll_.get(); }

  std::vector<Hint> read() override {
    std::lock_guard lock(mutex_);
    fill();
    return std::exchange(hints_, {});
  }

  void mark(int value) override {
    std::lock_guard lock(mutex_);
    if (isClosed_) return;
    fill();
    hints_.push_back({Hint::Kind::kMarker, value, {}});
  }

  void release(int watch) override {
    std::lock_guard lock(mutex_);
    refusals_.erase(watch);
    group_&& Group::owns(watch) ? group_->release(watch) : inotify_->release(watch);
  }

  void close() override {
    {
      std::lock_guard lock(mutex_);
      isClosed_ = true;
      epoll_.reset();
    }
    if (inotify_) inotify_->close();
    if (group_) group_->close();
  }

 private:
  Status listenTo(int fd) {
    epoll_event event{EPOLLIN, {}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return lastFailure("epoll_ctl");
    return Done{};
  }

  Status openGroup() {
    hasTriedGroup_ = true;
    const Result<std::shared_ptr<Group>> group = Group::open();
    const Status heard = group ? listenTo((*group)->fd()) : group.failure();
    if (heard) group_ = *group;
    return heard;
  }

  int watchByMark(const Fd& inode, Interest interest, bool mayMark) {
    std::unique_lock lock(mutex_);
    // If that fails, the tree is polled.
    if (mayMark && !hasTriedGroup_ && !isClosed_) std::ignore = openGroup();
    const std::shared_ptr<Group> group = group_;
    lock.unlock();
    const bool isDirectory =
        interest == Interest::kDirectory || interest == Interest::kNamesInDirectory;
    return group ? group->watch(inode, isDirectory, mayMark) : -ENOTSUP;
  }

  void fill() {
    if (inotify_) {
      for (Hint& hint : inotify_->read()) hints_.push_back(std::move(hint));
    }
    if (group_) group_->read(hints_);
  }

  Fd epoll_;
  const std::shared_ptr<Backend> inotify_;
  const bool isPreferred_;

  std::mutex mutex_;
  std::shared_ptr<Group> group_;
  std::unordered_map<int, int> refusals_;  // an inotify watch, and why fanotify did not take it
  std::vector<Hint> hints_;
  bool hasTriedGroup_ = false;
  bool isClosed_ = false;
};

}  // namespace

Result<std::shared_ptr<Backend>> openBackend(std::shared_ptr<Backend> inotify, bool isPreferred) {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return lastFailure("epoll_create1");
  const auto backend =
      std::make_shared<CombinedBackend>(std::move(epoll), std::move(inotify), isPreferred);
  if (const Status started = backend->start(); !started) return started.failure();
  return std::shared_ptr<Backend>(backend);
}

}  // namespace hoststate::watch::fanotify
