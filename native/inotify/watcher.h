#pragma once

#include <memory>
#include <mutex>

#include "inotify/channel.h"
#include "inotify/settings.h"

namespace hoststate::inotify {

// One inotify instance and the thread that serves it. That thread never touches a watched
// filesystem, so it always hears a command. It ends after `Channel::requestClose`.
class Watcher {
 public:
  static Result<std::shared_ptr<Watcher>> start(Settings settings, std::function<void()> wakeJs);
  ~Watcher();

  Channel& channel() { return *channel_; }
  std::vector<std::string> watched();

 private:
  class Loop;
  Watcher() = default;
  void run(const Settings& settings, std::shared_ptr<const Fd> inotify);

  std::shared_ptr<Channel> channel_;
  std::mutex mutex_;      // held by the thread except while it waits
  Loop* loop_ = nullptr;  // while it runs
};

}  // namespace hoststate::inotify
