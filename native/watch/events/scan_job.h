#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "watch/channel.h"
#include "watch/events/node.h"
#include "watch/events/settings.h"
#include "watch/inotify/ancestors.h"
#include "watch/scan/locate.h"

namespace hoststate::watch::events {

// One name to look up on the disk. It holds no pointer into the tree.
struct Task {
  std::string path;        // as events name it
  std::string parentPath;  // free of symlinks; empty for a root
  std::string name;
  int parentWd = -1;
  int knownWd = -1;
  bool enter = true;
  bool probesWriters = false;
  bool listIfOther = true;              // list a directory that is not the known one
  Stamp changedSince = kNoStamp;        // list even the known one, and flag what changed since
  std::optional<bool> wasSkipped{};     // look only if JS now says otherwise
  std::vector<std::string> deadMounts;  // fail with ETIME rather than enter one of these

  bool isDead(std::string_view realPath) const {
    return std::find(deadMounts.begin(), deadMounts.end(), realPath) != deadMounts.end();
  }
  bool isRoot() const { return parentPath.empty(); }
};

struct ScanResult {
  enum class Kind {
    kSame,
    kOther,
    kUnreachable,  // the parent is no longer at its path
    kFailed,
    kAbsent,
    kFile,
    kDirectory,
  };
  Kind kind = Kind::kSame;
  uint8_t flags = 0;  // as of an `Entry`
  NodePtr node;       // a directory with all below it, or a file that is a root
  Failure failure;
  Route route;
};

// A run of tasks on a thread of its own. This is the only code that touches a watched filesystem,
// so any of it may never return; the watcher then abandons it and keeps the results so far.
class ScanJob {
 public:
  ScanJob(std::shared_ptr<const Fd> inotify, std::weak_ptr<Ancestors> ancestors,
          std::shared_ptr<Channel> channel, Settings settings, std::vector<Task> tasks);

  void run();

  // For the watcher's thread.
  size_t finished() const { return finished_; }
  bool isOver() const { return isOver_; }
  ScanResult& result(size_t index) { return results_[index]; }
  // Changes as long as the scan job is not stuck.
  uint64_t progress() { return asking_ > 0 ? ++progress_ : progress_.load(); }
  // The path that it is busy with.
  std::string currentPath();
  // Every watch that it added or met since the last call.
  std::vector<int> takeWatches();
  void abandon();
  // Reading directories makes events if reads are watched, so the scan job itself then calls
  // `drainQueue` now and then to empty the kernel's queue.
  void setQueueDrainer(std::function<void()> drainQueue) { drainQueue_ = std::move(drainQueue); }
  void drainQueue();

  // For its own threads.
  const Settings& settings() const { return settings_; }
  bool isAbandoned() const { return isAbandoned_; }
  void noteProgress();
  void setCurrentPath(std::string path);
  // Free of symlinks, for a node of the scan that is running.
  std::string realPathOf(const Node& node);
  void setBusy(const Node* node, bool isBusy);
  std::string ask(std::vector<std::string> paths);
  // Each returns a wd, or minus the errno.
  int watchDirectory(const Fd& directory, uint32_t mask) { return addWatch(directory, mask, true); }
  int watchInode(const Fd& inode, uint32_t mask) { return addWatch(inode, mask, false); }

 private:
  std::vector<bool> askWhichToSkip();
  int addWatch(const Fd& inode, uint32_t mask, bool isDirectory);
  Result<Located> locateRoot(const Task& task, bool anchor, Route& route);
  void lookAtRoot(const Task& task, ScanResult& result);
  void lookAtChild(const Task& task, bool isSkipped, ScanResult& result);
  void lookAtDirectory(const Task& task, const Fd& parent, const char* name, ScanResult& result);
  int openParent(const Task& task);

  // Weak, or each stuck scan job would use up one of the user's few inotify instances.
  const std::weak_ptr<const Fd> inotify_;
  const std::weak_ptr<Ancestors> ancestors_;
  const std::shared_ptr<Channel> channel_;
  const Settings settings_;
  const std::vector<Task> tasks_;
  std::vector<ScanResult> results_;
  bool areAncestorsMarked_ = true;
  Fd parent_;
  const Task* parentOf_ = nullptr;

  std::atomic<size_t> finished_{0};
  std::atomic<uint64_t> progress_{0};
  std::atomic<int> asking_{0};
  std::atomic<bool> isOver_{false};
  std::atomic<bool> isAbandoned_{false};

  std::mutex mutex_;
  std::string currentPath_;
  std::vector<const Node*> busy_;
  std::vector<int> watches_;
  std::mutex drainMutex_;
  std::function<void()> drainQueue_;
};

}  // namespace hoststate::watch::events
