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
  using Letter = std::function<void()>;

  void open(std::function<void()> wake) {
    std::lock_guard lock(mutex_);
    wake_ = std::move(wake);
  }

  // A letter may be destroyed unread on any thread, so it must not own a JS reference.
  bool post(Letter letter) {
    std::lock_guard lock(mutex_);
    if (!wake_) return false;
    letters_.push_back(std::move(letter));
    if (letters_.size() == 1) wake_();
    return true;
  }

  std::vector<Letter> take() {
    std::lock_guard lock(mutex_);
    return std::exchange(letters_, {});
  }

  void close() {
    std::vector<Letter> unread;
    std::lock_guard lock(mutex_);
    wake_ = nullptr;
    unread.swap(letters_);
  }

 private:
  std::mutex mutex_;
  std::function<void()> wake_;
  std::vector<Letter> letters_;
};

}  // namespace hoststate
