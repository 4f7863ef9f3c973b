#pragma once

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace hoststate {

// Carries work from any thread to the JS thread. It outlives its environment: once closed it
// drops what is posted, and never again touches the function that wakes JS.
class Mailbox {
 public:
  using Task = std::function<void()>;

  void open(std::function<void()> wake) {
    std::lock_guard lock(mutex_);
    wake_ = std::move(wake);
  }

  // A task may be destroyed unrun on any thread, so it must not own a JS reference.
  bool post(Task task) {
    std::lock_guard lock(mutex_);
    if (!wake_) return false;
    tasks_.push_back(std::move(task));
    if (tasks_.size() == 1) wake_();
    return true;
  }

  std::vector<Task> take() {
    std::lock_guard lock(mutex_);
    return std::exchange(tasks_, {});
  }

  void close() {
    std::vector<Task> unrun;
    std::lock_guard lock(mutex_);
    wake_ = nullptr;
    unrun.swap(tasks_);
  }

 private:
  std::mutex mutex_;
  std::function<void()> wake_;
  std::vector<Task> tasks_;
};

}  // namespace hoststate
