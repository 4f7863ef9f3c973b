#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "inotify/channel.h"
#include "inotify/node.h"
#include "inotify/settings.h"

namespace hoststate::inotify {

// One name that was looked up on the way to a root.
struct Step {
  std::string path;  // free of symlinks
  int wd;            // of the directory that holds it; negative without a watch there
  bool isLast;       // the root's own last name

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

// How a root's path led to its inode, or how far it got.
struct Route {
  std::string realPath;
  std::vector<Step> steps;
  size_t plainFrom = 0;  // the root's path has no symlink or ".." from this offset on
  bool isAnchored = false;
};

// A question for the disk about one name. It holds no pointer into the tree.
struct Task {
  std::string path;        // as events name it
  std::string parentPath;  // free of symlinks; empty for a root
  std::string name;
  int parentWd = -1;
  int knownWd = -1;
  bool enter = true;
  bool listIfOther = true;              // list a directory that is not the known one
  Stamp changedSince = kNoStamp;        // list even the known one, and flag what changed since
  std::optional<bool> wasSkipped{};     // look only if JS now says otherwise
  std::vector<std::string> deadMounts;  // fail with ETIME rather than enter one of these

  bool isDead(std::string_view realPath) const {
    return std::find(deadMounts.begin(), deadMounts.end(), realPath) != deadMounts.end();
  }
  bool isRoot() const { return parentPath.empty(); }
};

struct Finding {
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
// so any of it may never return; the watcher then abandons it and keeps the findings so far.
class Survey {
 public:
  Survey(std::shared_ptr<const Fd> inotify, std::shared_ptr<Channel> channel, Settings settings,
         std::vector<Task> tasks);

  void run();

  // For the watcher's thread.
  size_t finished() const { return finished_; }
  bool isOver() const { return isOver_; }
  Finding& finding(size_t index) { return findings_[index]; }
  // Changes as long as the survey is not stuck.
  uint64_t pulse() { return asking_ > 0 ? ++pulse_ : pulse_.load(); }
  // The path that it is busy with.
  std::string whereabouts();
  // Every watch that it added or met since the last call.
  std::vector<int> takeWatches();
  void abandon();
  // Reading directories makes events if reads are watched, so the survey itself then calls
  // `relieve` now and then to empty the kernel's queue.
  void setRelief(std::function<void()> relieve) { relieve_ = std::move(relieve); }
  void relieve();

  // For its own threads.
  const Settings& settings() const { return settings_; }
  bool isAbandoned() const { return isAbandoned_; }
  void beat();
  void goTo(std::string path);
  // Free of symlinks, for a node of the scan that is running.
  std::string realPathOf(const Node& node);
  void setBusy(const Node* node, bool isBusy);
  std::string ask(std::vector<std::string> paths);
  // Each returns a wd, or minus the errno.
  int watchDirectory(const Fd& directory, uint32_t mask);
  int watchInode(const Fd& inode, uint32_t mask);
  // A thread must call this when it is done, or it would keep a mount busy.
  static void leaveDirectory();

 private:
  std::vector<bool> askWhichToSkip();
  int addWatch(const char* path, uint32_t mask);
  void lookAtRoot(const Task& task, Finding& finding);
  void lookAtChild(const Task& task, bool isSkipped, Finding& finding);
  void lookAtDirectory(const Task& task, const Fd& parent, const char* name, Finding& finding);
  int openParent(const Task& task);

  // Weak, or each stuck survey would use up one of the user's few inotify instances.
  const std::weak_ptr<const Fd> inotify_;
  const std::shared_ptr<Channel> channel_;
  const Settings settings_;
  const std::vector<Task> tasks_;
  std::vector<Finding> findings_;
  Fd parent_;
  const Task* parentOf_ = nullptr;

  std::atomic<size_t> finished_{0};
  std::atomic<uint64_t> pulse_{0};
  std::atomic<int> asking_{0};
  std::atomic<bool> isOver_{false};
  std::atomic<bool> isAbandoned_{false};

  std::mutex mutex_;
  std::string place_;
  std::vector<const Node*> busy_;
  std::vector<int> watches_;
  std::mutex reliefMutex_;
  std::function<void()> relieve_;
};

}  // namespace hoststate::inotify
