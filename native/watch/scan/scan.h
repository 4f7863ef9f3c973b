// One pass over part of the disk. It is all that a watcher ever asks of a watched filesystem, so
// any of it may never return; it holds no pointer into the watcher's own tree.
#pragma once

#include <atomic>
#include <mutex>

#include "watch/model/snapshot.h"
#include "watch/scan/backend.h"
#include "watch/scan/link_owners.h"
#include "watch/scan/listing.h"
#include "watch/scan/mount_points.h"
#include "watch/scan/scope.h"

namespace hoststate::watch {

class Scan {
 public:
  // Some names in one directory, or some roots.
  struct Task {
    std::string path;  // empty for roots
    std::string realPath;
    Inherited inherited;
    std::vector<std::string> names;
    // Either tells whether the directory is still at its path. If not, it is not listed.
    std::optional<Stats> stats;
    int watch = -1;
  };

  virtual ~Scan() = default;
  virtual std::unique_ptr<TreeBuilder> makeBuilder() = 0;

  void run();

  // For the watcher's thread, which calls it every `tick`. Counting ticks keeps a process that was
  // stopped from looking stalled. Returns how long there has been no progress.
  std::chrono::milliseconds noteTick(std::chrono::milliseconds tick);
  // The real path that it has been busy with the longest.
  std::string currentPath();
  // Every watch that it added or met since the last call.
  std::vector<int> takeWatches();

  // For its own threads.
  int watch(const Fd& inode, WatchSource::Interest interest);
  void setCurrentPath(const void* thread, std::string_view path);

  Scope scope;
  std::vector<Task> tasks;
  std::shared_ptr<const RootMounts> roots;  // if given, one root is left out of another
  // The remote mount that this scan is for, or "". Any other is handed over, not entered, so that a
  // dead server holds up nothing else.
  std::string lane;
  std::shared_ptr<const MountPoints::Points> remoteMounts;
  std::shared_ptr<WatchSource> backend;  // null to watch nothing

  // `ScanPool` sets these.
  std::shared_ptr<const MountPoints::Index> mounts;
  std::shared_ptr<LinkOwners> linkOwners;
  // A byte for each path, 1 to ignore it. A directory's has a slash at its end.
  std::function<std::string(std::vector<std::string>)> ask;

  std::atomic<bool> isAbandoned{false};
  std::atomic<bool> isOver{false};
  std::atomic<bool> hasMetUnknownMount{false};  // as when a directory above it was renamed
  std::atomic<uint64_t> progress{0};
  std::atomic<int> asking{0};

 private:
  struct Busy {
    std::string path;
    uint64_t since;
  };

  std::mutex mutex_;
  std::vector<int> watches_;
  std::map<const void*, Busy> busy_;
  uint64_t seenProgress_ = 0;
  std::chrono::milliseconds stalled_{0};
};

}  // namespace hoststate::watch
