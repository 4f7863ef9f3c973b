#include "watch/scan/scan.h"

#include <algorithm>
#include <condition_variable>

#include "base/thread.h"
#include "watch/scan/scanner.h"

namespace hoststate::watch {
namespace {

// A scan this large is worth more threads.
constexpr size_t kDirectoriesAlone = 64;
// Each directory that waits for JS to answer holds an fd.
constexpr size_t kDirectoriesPerQuestion = 16;
// Stamps move at least this often on a filesystem that has fine ones.
constexpr int kLongestTickMs = 11;

// The directories still to be entered, shared by the threads of one scan. Depth first, so that few
// are open at a time.
class Walk : public std::enable_shared_from_this<Walk> {
 public:
  explicit Walk(Scan& scan) : scan_(scan) {
    for (uint32_t i = scan.tasks.size(); i-- > 0;) {
      const Scan::Task& task = scan.tasks[i];
      queue({nullptr, task.path, task.realPath, task.inherited, i});
    }
  }

  // Returns the newest ctime of a file whose stats are compared.
  std::optional<Stamp> run() {
    std::unique_lock lock(mutex_);
    work(lock);
    changed_.wait(lock, [this] { return helpers_ == 0; });
    ready_.clear();
    behindLinks_.clear();
    return newest_;
  }

 private:
  void work(std::unique_lock<std::mutex>& lock) {
    Scanner scanner(scan_);
    std::vector<Visit> taken, children;
    while (!scan_.isAbandoned && (!ready_.empty() || !behindLinks_.empty() || working_ > 0)) {
      take(taken);
      if (taken.empty()) {
        changed_.wait(lock);
        continue;
      }
      ++working_;
      lock.unlock();
      scanner.scan(taken, children);
      taken.clear();
      lock.lock();
      --working_;
      for (Visit& child : children) queue(std::move(child));
      if (children.size() > 1) changed_.notify_all();
      children.clear();
    }
    newest_ = std::max(newest_, scanner.newest());
    if (scan_.backend) scan_.backend->rest();
    changed_.notify_all();
  }

  void queue(Visit visit) {
    size_t links = 0;
    for (const LinkTrail* link = visit.inherited.trail.get(); link; link = link->earlier.get())
      ++links;
    if (links == 0) return ready_.push_back(std::move(visit));
    std::pair order(links, visit.path);
    behindLinks_.emplace(std::move(order), std::move(visit));
  }

  void take(std::vector<Visit>& taken) {
    if (ready_.empty() && working_ == 0)
      return taken.push_back(std::move(behindLinks_.extract(behindLinks_.begin()).mapped()));
    while (!ready_.empty() && taken.size() < (scan_.scope.filter ? kDirectoriesPerQuestion : 1)) {
      taken.push_back(std::move(ready_.back()));
      ready_.pop_back();
      if (taken.back().level > 1 && ++entered_ == kDirectoriesAlone) startHelpers();
    }
  }

  void startHelpers() {
    const auto help = [self = shared_from_this()] {
      std::unique_lock lock(self->mutex_);
      self->work(lock);
      --self->helpers_;
    };
    for (int threads = scanThreads(); threads > 1; --threads) {
      if (startAbandonableThread("hoststate-scan", help)) ++helpers_;
    }
  }

  Scan& scan_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Visit> ready_;
  // Entered last, one at a time and in this order, so that one tree always has the same links
  // followed; see `LinkOwners`.
  std::multimap<std::pair<size_t, std::string>, Visit> behindLinks_;
  size_t entered_ = 0;
  int working_ = 0;
  int helpers_ = 0;
  std::optional<Stamp> newest_;
};

}  // namespace

void Scan::run() {
  const std::optional<Stamp> newest = std::make_shared<Walk>(*this)->run();
  // A second write within one tick of the clock leaves the stamps alone. The consumer hears of a
  // file only once that tick is over, so it reads what such a write wrote. A server has its own
  // clock.
  for (int ms = 0; newest && ms < kLongestTickMs && (!lane.empty() || readClock() <= *newest); ++ms)
    usleep(1000);
  isOver = true;
}

std::chrono::milliseconds Scan::noteTick(std::chrono::milliseconds tick) {
  const uint64_t now = progress;
  const bool hasMoved = std::exchange(seenProgress_, now) != now || asking > 0;
  return stalled_ = hasMoved ? std::chrono::milliseconds(0) : stalled_ + tick;
}

void Scan::setCurrentPath(const void* thread, std::string_view path) {
  std::lock_guard lock(mutex_);
  Busy& busy = busy_[thread];
  busy.path = path;
  busy.since = path.empty() ? UINT64_MAX : ++progress;
}

std::string Scan::currentPath() {
  std::lock_guard lock(mutex_);
  const auto oldest = std::min_element(
      busy_.begin(), busy_.end(), [](auto& a, auto& b) { return a.second.since < b.second.since; });
  return oldest == busy_.end() || oldest->second.path.empty() ? "/" : oldest->second.path;
}

int Scan::watch(const Fd& inode, WatchSource::Interest interest) {
  if (!backend || isAbandoned) return -ENOTSUP;
  const int added = backend->watch(inode, interest);
  std::lock_guard lock(mutex_);
  if (added >= 0) watches_.push_back(added);
  return added;
}

std::vector<int> Scan::takeWatches() {
  std::lock_guard lock(mutex_);
  return std::exchange(watches_, {});
}

}  // namespace hoststate::watch
