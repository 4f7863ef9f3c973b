#pragma once

#include "base/pool.h"
#include "watch/channel.h"
#include "watch/scan/scan.h"

namespace hoststate::watch {

// Runs one watcher's scans on threads that can be abandoned.
class ScanPool {
 public:
  // A scan that makes no progress for this long is stalled.
  static constexpr std::chrono::milliseconds kStallTime{500};
  static constexpr std::chrono::milliseconds kTick{100};

  ScanPool(std::shared_ptr<Channel> channel, const MountPoints& mounts,
           std::shared_ptr<LinkOwners> linkOwners)
      : channel_(std::move(channel)), mounts_(mounts), linkOwners_(std::move(linkOwners)) {}

  // Wakes the channel when the scan is over. Returns false if no thread is to be had just now.
  bool start(const std::shared_ptr<Scan>& scan);
  // Whether so many abandoned scans are still stuck that no more should be abandoned.
  bool isFull();
  // Whether closed watchers have left so many scans stuck on this mount that no new root should be
  // scanned there. It keeps a retry loop from piling up threads.
  bool isDead(const std::string& lane) const;
  // Abandons every scan, and returns whether any is stuck.
  bool close();

 private:
  const std::shared_ptr<Channel> channel_;
  const MountPoints& mounts_;
  const std::shared_ptr<LinkOwners> linkOwners_;
  const std::shared_ptr<Pool> pool_ = std::make_shared<Pool>(64);
  // With the identity of the mount that each is for.
  std::vector<std::pair<std::weak_ptr<Scan>, std::string>> scans_;
};

}  // namespace hoststate::watch
