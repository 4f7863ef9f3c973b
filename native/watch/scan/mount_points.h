#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "host/mount_feed.h"

namespace hoststate::watch {

// The host's mounts by path. inotify says nothing of a new mount, and little of an unmount.
class MountPoints {
 public:
  using Points = std::set<std::string, std::less<>>;

  // The part that a scan's threads may ask.
  class Index {
   public:
    bool has(std::string_view point) const;
    bool hasBelow(const std::string& directory) const;

   private:
    friend class MountPoints;
    mutable std::mutex mutex_;  // the watcher's thread takes it only to write
    std::multimap<std::string, host::MountPoint, std::less<>> mounts_;
  };

  explicit MountPoints(host::TableSettings settings) : feed_(std::move(settings)) { refresh(); }

  // Readable when `refresh` may have something.
  int fd() const { return feed_.fd(); }
  // Returns the points at which something came or went. The kernel does not announce that a
  // directory above a mount was renamed, so `mayHaveMoved` has all mounts read again.
  std::vector<std::string> refresh(bool mayHaveMoved = false);

  std::shared_ptr<const Index> index() const { return index_; }
  bool has(std::string_view point) const { return index_->mounts_.count(point) != 0; }
  // Changes whenever something else comes to be mounted at `point`.
  std::string identityAt(std::string_view point) const;
  std::vector<std::string> below(const std::string& directory) const;
  // The point of the mount that `path` is on, going by its text alone.
  std::string_view holding(std::string_view path) const;
  // The points of network and FUSE mounts. A change makes a new set, so a scan can keep this one.
  const std::shared_ptr<const Points>& remote() const { return remote_; }

 private:
  host::MountFeed feed_;
  const std::shared_ptr<Index> index_ = std::make_shared<Index>();
  std::shared_ptr<const Points> remote_ = std::make_shared<Points>();
};

}  // namespace hoststate::watch
