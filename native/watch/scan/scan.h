// A scan of the disk that gives trees of stats. It is all that net changes ever ask of a watched
// filesystem, so any of it may never return; it holds no pointer into the tree that is known.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "watch/model/snapshot.h"
#include "watch/scan/backend.h"
#include "watch/scan/gitignore.h"
#include "watch/scan/locate.h"
#include "watch/scan/mount_points.h"
#include "watch/scan/writer_probe.h"

namespace hoststate::watch {

// What is looked at, and how.
struct Scope {
  std::vector<uid_t> trustedLinkOwners;  // empty for anyone
  bool followSymlinks = false;
  bool gitignore = false;
  bool filtered = false;  // `Scan::ask` decides on each name
  std::string snapshot;   // left out, or each commit would be a change
  uint32_t depth = UINT32_MAX;
};

// The directories in which symlinks were followed, the latest first.
struct LinkTrail {
  std::string realPath;
  std::shared_ptr<const LinkTrail> earlier;
};

// What a directory hands down to those in it.
struct Inherited {
  uint32_t depth = 0;  // 0 for a root
  std::shared_ptr<const GitRules> gitRules;
  std::shared_ptr<const LinkTrail> trail;
};

// What a scan learns of a directory, beside its entries.
struct ScanInfo : OwnerData {
  struct Details {
    std::string realPath;                                   // of a root, or a followed link
    std::vector<std::pair<std::string, Route>> routes;      // of the roots or links in it
    std::vector<std::pair<std::string, Failure>> failures;  // by name
    std::vector<std::pair<std::string, std::string>>
        handOvers;  // a name, and the mount that it needs
  };

  static ScanInfo* of(const Directory& directory) {
    return static_cast<ScanInfo*>(directory.ownerData.get());
  }
  // Most directories have none.
  Details& details() { return *(extra ? extra : extra = std::make_unique<Details>()); }

  int watch = -ENOTSUP;  // or minus the errno
  int error = 0;         // why it is not listed
  Inherited inherited;
  const std::string* lane = nullptr;  // set by the owner of the tree
  std::unique_ptr<Details> extra;
};

struct Scan {
  // Some names in one directory, or some roots.
  struct Task {
    std::string path;  // empty for roots
    std::string realPath;
    Stats stats;
    Inherited inherited;
    std::vector<std::string> names;
    // For each name: a directory that need not be entered if it is still there.
    std::vector<std::optional<Stats>> covered;

    // Listed only if the directory is still at its path.
    std::unique_ptr<Directory> found = std::make_unique<Directory>();
  };

  // Returns once a write to any file that was found must give it a newer stamp.
  void run();

  Scope scope;
  std::shared_ptr<const RootMounts> roots;
  // The remote mount that this scan is for, or "". Any other is handed over, not entered, so that a
  // dead server holds up nothing else.
  std::string lane;
  std::shared_ptr<const MountPoints::Points> remoteMounts;
  std::shared_ptr<Backend> backend;  // null to watch nothing
  // A byte for each path, 1 to ignore it. A directory's has a slash at its end.
  std::function<std::string(std::vector<std::string>)> ask;
  std::vector<Task> tasks;
  WriterProbe probe;

  std::atomic<bool> isAbandoned{false};
  std::atomic<bool> isOver{false};
  std::atomic<uint64_t> progress{0};
  std::atomic<int> asking{0};

  // Notes a watch that it added or met, for `takeWatches`.
  int watch(const Fd& inode, Backend::Interest interest);
  std::vector<int> takeWatches();

 private:
  std::mutex mutex_;
  std::vector<int> watches_;
};

}  // namespace hoststate::watch
