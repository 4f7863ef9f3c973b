#pragma once

#include "base/pool.h"
#include "inotify/tree.h"

namespace hoststate::inotify {

// Has the tree's checks looked at on other threads, and waits for them. A survey that stalls is
// abandoned, and checks on its mount are parked until its call returns or the mount goes.
class Surveyor {
 public:
  Surveyor(Tree& tree, Inbox& inbox, const Settings& settings, std::shared_ptr<const Fd> inotify,
           std::shared_ptr<Channel> channel);
  ~Surveyor();

  // Returns whether any check was due. `treeLock` is let go while it waits.
  bool runDueChecks(std::unique_lock<std::mutex>& treeLock);
  // When there is next something to do.
  Time nextDueAt();
  void noteMountChange(const std::string& point);

 private:
  struct Stuck {
    std::shared_ptr<Survey> survey;
    std::string path;
    std::string mount;  // empty once that has changed
    Time reportAt;
  };

  void tendStuck();
  void unparkAll();
  bool isBehindStuckCall(const Task& task);
  // Returns when it last made progress, if it had to be abandoned.
  std::optional<Time> await(Survey& survey, const std::vector<uint8_t>& stalls);

  Tree& tree_;
  Inbox& inbox_;
  const Settings& settings_;
  const std::shared_ptr<const Fd> inotify_;
  const std::shared_ptr<Channel> channel_;
  const std::shared_ptr<Pool> pool_;
  std::vector<Stuck> stuck_;
  uint64_t lastTask_ = 0;
};

}  // namespace hoststate::inotify
