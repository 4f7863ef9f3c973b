#pragma once

#include "base/pool.h"
#include "watch/events/tree.h"

namespace hoststate::watch::events {

// Has the tree's checks looked at on other threads, and waits for them. A scan job that stalls is
// abandoned, and checks on its mount are parked until its call returns or the mount goes.
class ScanScheduler {
 public:
  ScanScheduler(Tree& tree, EventBuffer& buffer, const Settings& settings,
                std::shared_ptr<const Fd> inotify, std::shared_ptr<Channel> channel);
  ~ScanScheduler();

  // Returns whether any check was due. `treeLock` is let go while it waits.
  bool runDueChecks(std::unique_lock<std::mutex>& treeLock);
  // When there is next something to do.
  Time nextDueAt();
  void noteMountChange(const std::string& point);
  Ancestors& ancestors() { return *ancestors_; }

 private:
  struct Stuck {
    std::shared_ptr<ScanJob> job;
    std::string path;
    std::string mount;  // empty once that has changed
    Time reportAt;
  };

  void checkStuckJobs();
  void unparkAll();
  bool isBehindStuckCall(const Task& task);
  // Returns when it last made progress, if it had to be abandoned.
  std::optional<Time> await(ScanJob& job, const std::vector<uint8_t>& stalls);

  Tree& tree_;
  EventBuffer& buffer_;
  const Settings& settings_;
  const std::shared_ptr<const Fd> inotify_;
  const std::shared_ptr<Channel> channel_;
  const std::shared_ptr<Pool> pool_;
  const std::shared_ptr<Ancestors> ancestors_ = std::make_shared<Ancestors>();
  std::vector<Stuck> stuck_;
  uint64_t lastTask_ = 0;
};

}  // namespace hoststate::watch::events
