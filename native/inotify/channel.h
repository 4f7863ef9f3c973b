#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "base/fd.h"
#include "inotify/batch.h"

namespace hoststate::inotify {

struct Command {
  enum class Kind { kAdd, kRemove, kSync, kCancel };
  Kind kind;
  uint64_t id;
  std::vector<std::string> paths;
};

// All that passes between JS and a watcher's threads. Any thread may call any method.
class Channel {
 public:
  // `bell` is an eventfd. `wakeJs` is called when there is something new to `take`.
  Channel(Fd bell, std::function<void()> wakeJs)
      : bell_(std::move(bell)), wakeJs_(std::move(wakeJs)) {}

  void send(Command command);
  void answer(uint64_t question, std::string verdicts);
  void setPaused(bool paused);
  void requestClose();
  Batch take();

  // The bell wakes the watcher's thread, which alone may use the fd.
  int bell() const { return bell_.get(); }
  void ring();
  void silence();

  std::vector<Command> takeCommands();
  bool isClosing();
  // Whether JS is so far behind that events should be left to the kernel's queue.
  bool isBackedUp();
  void publish(Batch&& batch);
  // Waits until JS says which of these directories to skip: a byte for each, 1 to skip.
  std::string ask(std::vector<std::string> paths);
  // The watcher's last word.
  void finish();

 private:
  void ringLocked();

  std::mutex mutex_;
  std::condition_variable answered_;
  Fd bell_;
  const std::function<void()> wakeJs_;
  std::vector<Command> commands_;
  Batch unread_;
  std::map<uint64_t, std::string> answers_;
  uint64_t lastQuestion_ = 0;
  bool isJsWoken_ = false;
  bool paused_ = false;
  bool closing_ = false;
};

}  // namespace hoststate::inotify
