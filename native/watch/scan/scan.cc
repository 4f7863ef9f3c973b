#include "watch/scan/scan.h"

#include <condition_variable>

#include "base/thread.h"
#include "watch/scan/directory.h"
#include "watch/scan/scanner.h"

namespace hoststate::watch {
namespace {

// A scan this large is worth more threads.
constexpr size_t kDirectoriesAlone = 64;
// Each directory that waits for the ignore rules holds an fd.
constexpr size_t kDirectoriesPerQuestion = 16;
// Stamps move at least this often on a filesystem that has fine ones.
constexpr int kLongestTickMs = 11;

// The directories still to be entered, shared by the threads of one scan. Depth first, so that few
// are open at a time.
class Walk : public std::enable_shared_from_this<Walk> {
 public:
  explicit Walk(Scan& scan) : scan_(scan) {
    for (Scan::Task& task : scan.tasks) {
      ready_.push_back({task.found.get(), task.path, task.realPath, task.inherited, &task});
    }
  }

  // Returns the newest ctime of a file.
  Stamp run() {
    std::unique_lock lock(mutex_);
    work(lock);
    changed_.wait(lock, [this] { return helpers_ == 0; });
    ready_.clear();
    return newest_;
  }

 private:
  void work(std::unique_lock<std::mutex>& lock) {
    Scanner scanner(scan_);
    std::vector<Visit> taken, children;
    while (!scan_.isAbandoned && (!ready_.empty() || working_ > 0)) {
      if (ready_.empty()) {
        changed_.wait(lock);
        continue;
      }
      while (!ready_.empty() &&
             taken.size() < (scan_.scope.filtered ? kDirectoriesPerQuestion : 1)) {
        taken.push_back(std::move(ready_.back()));
        ready_.pop_back();
        if (++entered_ == kDirectoriesAlone) startHelpers();
      }
      ++working_;
      lock.unlock();
      scanner.inspect(taken, children);
      taken.clear();
      lock.lock();
      --working_;
      for (Visit& child : children) ready_.push_back(std::move(child));
      if (children.size() > 1) changed_.notify_all();
      children.clear();
    }
    newest_ = std::max(newest_, scanner.newest());
    if (scan_.backend) scan_.backend->rest();
    changed_.notify_all();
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
  size_t entered_ = 0;
  int working_ = 0;
  int helpers_ = 0;
  Stamp newest_ = 0;
};

}  // namespace

void Scan::run() {
  const Stamp newest = std::make_shared<Walk>(*this)->run();
  // A second write within one tick of the clock leaves the stamps alone. The consumer hears of a
  // file only once that tick is over, so it reads what such a write wrote. A server has its own
  // clock.
  for (int ms = 0; ms < kLongestTickMs && (!lane.empty() || readClock() <= newest); ++ms)
    usleep(1000);
  isOver = true;
}

int Scan::watch(const Fd& inode, Backend::Interest interest) {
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
