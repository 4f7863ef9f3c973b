#pragma once

#include "watch/events/tree.h"
#include "watch/scan/scan_pool.h"

namespace hoststate::watch::events {

// Turns the tree's checks into scans, one for each lane. It waits for a scan that adds watches, and
// abandons it if it stalls; that mount's checks are then parked until the call returns or the mount
// goes. A scan of what is polled runs beside the events.
class ScanScheduler {
 public:
  ScanScheduler(Tree& tree, EventBuffer& buffer, const Settings& settings,
                std::shared_ptr<WatchSource> source, std::shared_ptr<Channel> channel);
  ~ScanScheduler();

  // Returns whether any scan ended. `treeLock` is let go while it waits.
  bool runDueChecks(std::unique_lock<std::mutex>& treeLock);
  // When there is next something to do.
  Time nextDueAt();
  void noteMountChange(const std::string& point);

 private:
  using Lane = std::pair<std::string, bool>;  // a mount or "", and whether it is polled
  struct Running {
    std::shared_ptr<NameScan> scan;
    std::vector<Node*> parents = {};  // of each task
    uint64_t id = 0;
    uint8_t stalls = 0;
    std::string path = {};  // where it is stuck
    bool isReported = false;
  };

  std::shared_ptr<const MountPoints::Points> isolatedMounts() const;
  Lane laneOf(Node* parent, const std::string& name, const Check& check,
              const MountPoints::Points& isolated);
  // Collects the due checks of one lane that is not in `done`.
  Running collect(std::set<Lane>& done, bool& hasMore);
  bool run(Running running, std::unique_lock<std::mutex>& treeLock);
  void await(const Running& running);
  void finish(const Running& running);
  void abandon(Running running);
  bool followRunning();
  template <typename Visit>
  void forEachCheck(const Running& running, Visit visit);

  Tree& tree_;
  EventBuffer& buffer_;
  const Settings& settings_;
  const std::shared_ptr<WatchSource> source_;
  const std::shared_ptr<Channel> channel_;
  ScanPool pool_;
  std::map<std::string, Running> running_;  // by mount: those that poll, and those that are stuck
  uint64_t lastScan_ = 0;
  bool mayUnpark_ = false;
  Time tickAt_{};
  Time pollAt_ = kNever;
};

}  // namespace hoststate::watch::events
