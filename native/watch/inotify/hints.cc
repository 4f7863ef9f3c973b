#include "watch/inotify/hints.h"

#include <mutex>

#include "base/syscalls.h"
#include "watch/inotify/add_watch.h"

namespace hoststate::watch::inotify {
namespace {

constexpr size_t kChunkBytes = 64 << 10;
// More than the kernel's usual queue holds, and still an end for a writer that is faster than we
// are.
constexpr int kMostChunks = 256;

Hint::Kind kindOf(uint32_t mask) {
  using Kind = Hint::Kind;
  if (mask & IN_Q_OVERFLOW) return Kind::kLost;
  if (mask & (IN_IGNORED | IN_UNMOUNT)) return Kind::kEnded;
  if (mask & (IN_CREATE | IN_MOVED_TO)) return Kind::kCame;
  if (mask & (IN_DELETE | IN_MOVED_FROM)) return Kind::kLeft;
  if (mask & IN_MODIFY) return Kind::kWritten;
  return mask & IN_CLOSE_WRITE ? Kind::kClosed : Kind::kTouched;
}

class InotifyBackend final : public Backend {
 public:
  explicit InotifyBackend(Fd fd)
      : instance_(std::make_shared<const Fd>(std::move(fd))), forScans_(instance_) {}

  int watch(const Fd& inode, Interest interest) override {
    const std::shared_ptr<const Fd> instance = forScans_.lock();
    if (!instance) return -ECANCELED;
    const uint32_t writes =
        interest == Interest::kNamesInDirectory ? 0 : IN_MODIFY | IN_CLOSE_WRITE;
    const bool isDirectory = interest != Interest::kFile && interest != Interest::kRuleFile;
    // A mounted file lives on when its own name is removed.
    const uint32_t mask = kNameEvents | IN_ATTRIB | writes | (isDirectory ? IN_EXCL_UNLINK : 0);
    return addWatch(*instance, inode, mask, isDirectory);
  }

  void rest() override { leaveDirectory(); }
  int fd() const override { return instance_->get(); }
  void release(int watch) override { inotify_rm_watch(fd(), watch); }

  void close() override {
    std::lock_guard lock(mutex_);
    instance_.reset();
  }

  std::vector<Hint> read() override {
    std::lock_guard lock(mutex_);
    fill();
    return std::exchange(hints_, {});
  }

  void mark(int value) override {
    std::lock_guard lock(mutex_);
    if (!instance_) return;
    fill();
    hints_.push_back({Hint::Kind::kMarker, value, {}});
  }

 private:
  void fill() {
    ssize_t bytes;
    for (int i = 0; i < kMostChunks && (bytes = ::read(fd(), chunk_.get(), kChunkBytes)) > 0; ++i) {
      for (ssize_t offset = 0; offset < bytes;) {
        const auto& event = *reinterpret_cast<const inotify_event*>(&chunk_[offset]);
        hints_.push_back({kindOf(event.mask), event.wd, event.len > 0 ? event.name : ""});
        offset += sizeof event + event.len;
      }
    }
  }

  std::mutex mutex_;
  std::vector<Hint> hints_;
  std::shared_ptr<const Fd> instance_;
  const std::weak_ptr<const Fd> forScans_;
  const std::unique_ptr<char[]> chunk_{new char[kChunkBytes]};
};

}  // namespace

Result<std::shared_ptr<Backend>> openBackend() {
  Fd fd(isAllowed(Syscall::kInotifyInit1) ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1);
  if (!fd) return lastFailure("inotify_init1");
  return std::shared_ptr<Backend>(std::make_shared<InotifyBackend>(std::move(fd)));
}

}  // namespace hoststate::watch::inotify
