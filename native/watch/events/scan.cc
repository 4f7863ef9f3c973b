#include "watch/events/scan.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <condition_variable>

#include "base/thread.h"
#include "watch/inotify/add_watch.h"

namespace hoststate::watch::events {
namespace {

// A tree this large is worth more threads.
constexpr size_t kDirectoriesAlone = 128;
// Each directory whose children wait for the ignore rules in JS holds an fd.
constexpr size_t kParentsPerQuestion = 32;

struct Visit {
  std::shared_ptr<Fd> parent;
  Node* node;
};

// One thread's means to arm and list a directory.
class Lister {
 public:
  Lister(ScanJob& job, const Task& task) : job_(job), task_(task) {}

  void enter(Visit visit, std::vector<Visit>& children) {
    Node& node = *visit.node;
    if (!task_.deadMounts.empty() && task_.isDead(job_.realPathOf(node))) return fail(node, ETIME);
    job_.setBusy(&node, true);
    Fd directory(openat(visit.parent->get(), node.name.c_str(), O_RDONLY | kDirectoryFlags));
    const int wd =
        directory ? job_.watchDirectory(directory, job_.settings().kernelMask()) : -errno;
    visit.parent.reset();
    if (wd >= 0 || wd == -ENOSPC) {
      list(node, std::move(directory), wd, children);
    } else if (directory || (wd != -ENOENT && wd != -ENOTDIR && wd != -ELOOP)) {
      fail(node, -wd);
    }
    job_.setBusy(&node, false);
  }

  void list(Node& node, Fd directory, int wd, std::vector<Visit>& children) {
    if (struct stat status;
        (job_.settings().wanted & IN_ATTRIB) && fstat(directory.get(), &status) == 0) {
      node.access = (status.st_uid * 65599 + status.st_gid) * 65599 + status.st_mode;
    }
    const auto [error, parts] = reader_.read(
        directory,
        [&](const char* name, uint8_t type, uint64_t inode) {
          add(node, directory, name, type, inode);
        },
        [this] { job_.noteProgress(); });
    const std::string newest = std::exchange(newestUnprobed_, {}).second;
    if (!newest.empty() && hasWriter(directory, newest.c_str()).value_or(false)) {
      entries_.find(newest).set(Entry::kHasWriter);
    }
    node.entries.takeFrom(entries_);
    if (error != 0) {
      node.clear();
      return fail(node, error);
    }
    if (parts > 1) node.entries.eraseRepeats();
    node.state = Node::State::kArmed;
    node.wd = std::max(wd, -1);
    if (wd < 0) fail(node, -wd);
    if (!job_.settings().recursive) return;

    std::shared_ptr<Fd> shared;
    node.entries.forEach([&](Entry entry) {
      if (!entry.isDirectory()) return;
      if (!shared) shared = std::make_shared<Fd>(std::move(directory));
      children.push_back({shared, entry.node()});
    });
  }

 private:
  static void fail(Node& node, int code) {
    node.state = Node::State::kFailed;
    node.error = static_cast<uint16_t>(code);
  }

  void add(Node& node, const Fd& directory, const char* name, uint8_t type, uint64_t inode) {
    if (type == DT_UNKNOWN) {
      struct stat status;
      job_.noteProgress();
      if (fstatat(directory.get(), name, &status, kStatFlags) != 0) return;
      type = IFTODT(status.st_mode);
    }
    uint8_t flags = type == DT_REG || type == DT_DIR ? 0 : Entry::kSpecial;
    if (task_.changedSince != kNoStamp) {
      job_.noteProgress();
      flags |= changeFlags(directory, name, task_.changedSince);
    }
    const bool isNews = task_.changedSince == kNoStamp || (flags & Entry::kWritten);
    if (task_.probesWriters && type == DT_REG && isNews) {
      if (job_.settings().probes->take()) {
        job_.noteProgress();
        if (hasWriter(directory, name).value_or(false)) flags |= Entry::kHasWriter;
      } else if (inode >= newestUnprobed_.first) {
        newestUnprobed_ = {inode, name};
      }
    }
    const auto state = job_.settings().recursive ? Node::State::kUnarmed : Node::State::kSkipped;
    entries_.add(name, flags,
                 type == DT_DIR ? std::make_unique<Node>(&node, name, state) : nullptr);
  }

  ScanJob& job_;
  const Task& task_;
  NameReader reader_;
  Entries entries_;
  // By inode number, which mostly rises. A program that fills a directory has only that one open.
  std::pair<uint64_t, std::string> newestUnprobed_;
};

// The directories still to be entered, shared by the threads of one scan. Depth first, so that
// few are open at a time.
class TreeWalk : public std::enable_shared_from_this<TreeWalk> {
 public:
  TreeWalk(ScanJob& job, const Task& task) : job_(job), task_(task) {}

  void run(Lister& lister, std::vector<Visit>& children) {
    std::unique_lock lock(mutex_);
    queue(children);
    work(lister, lock);
    changed_.wait(lock, [this] { return helpers_ == 0; });
    ready_.clear();
    undecided_.clear();
  }

 private:
  void work(Lister& lister, std::unique_lock<std::mutex>& lock) {
    std::vector<Visit> children;
    while (!job_.isAbandoned()) {
      if (!undecided_.empty() && (ready_.empty() || undecidedParents_ >= kParentsPerQuestion)) {
        decide(lock);
      } else if (!ready_.empty()) {
        Visit visit = std::move(ready_.back());
        ready_.pop_back();
        if (++entered_ == kDirectoriesAlone) startHelpers();
        ++working_;
        lock.unlock();
        lister.enter(std::move(visit), children);
        lock.lock();
        --working_;
        queue(children);
      } else if (working_ > 0) {
        changed_.wait(lock);
      } else {
        break;
      }
    }
    changed_.notify_all();
  }

  void queue(std::vector<Visit>& children) {
    if (children.empty()) return;
    const bool isFiltered = job_.settings().filtered;
    undecidedParents_ += isFiltered;
    for (Visit& child : children) (isFiltered ? undecided_ : ready_).push_back(std::move(child));
    if (children.size() > 1) changed_.notify_all();
    children.clear();
  }

  void decide(std::unique_lock<std::mutex>& lock) {
    std::vector<Visit> asked = std::exchange(undecided_, {});
    undecidedParents_ = 0;
    ++working_;
    lock.unlock();
    std::vector<std::string> paths(asked.size(), task_.path);
    for (size_t i = 0; i < asked.size(); ++i) asked[i].node->appendPath(paths[i]);
    const std::string skips = job_.ask(std::move(paths));
    lock.lock();
    --working_;
    for (size_t i = 0; i < asked.size(); ++i) {
      if (skips[i]) {
        asked[i].node->state = Node::State::kSkipped;
      } else {
        ready_.push_back(std::move(asked[i]));
      }
    }
    changed_.notify_all();
  }

  void startHelpers() {
    for (int threads = scanThreads(); threads > 1; --threads) {
      const auto help = [self = shared_from_this()] { self->help(); };
      if (startAbandonableThread("hoststate-scan", help)) ++helpers_;
    }
  }

  void help() {
    Lister lister(job_, task_);
    std::unique_lock lock(mutex_);
    work(lister, lock);
    leaveDirectory();
    --helpers_;
  }

  ScanJob& job_;
  const Task& task_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Visit> ready_;
  std::vector<Visit> undecided_;
  size_t undecidedParents_ = 0;
  size_t entered_ = 0;
  int working_ = 0;
  int helpers_ = 0;
};

}  // namespace

void scanTree(ScanJob& job, const Task& task, Node& top, Fd directory, int wd) {
  Lister lister(job, task);
  std::vector<Visit> children;
  lister.list(top, std::move(directory), wd, children);
  if (!children.empty()) std::make_shared<TreeWalk>(job, task)->run(lister, children);
}

uint8_t changeFlags(const Fd& directory, const char* name, Stamp since) {
  struct stat status;
  if (since == kNoStamp) return 0;
  // It is being moved or removed, and a move must not carry a change away unseen.
  if (fstatat(directory.get(), name, &status, kStatFlags) != 0) return Entry::kWritten;
  // Some filesystems round stamps down to one second or two.
  const Stamp rounding = status.st_ctim.tv_nsec == 0 ? 2'000'000'000 : 0;
  if (toStamp(status.st_ctim) + rounding < since) return 0;
  // A new ctime alone may also be a write whose mtime was set back, or another file renamed here.
  const bool isPlainWrite = status.st_ctim.tv_sec == status.st_mtim.tv_sec &&
                            status.st_ctim.tv_nsec == status.st_mtim.tv_nsec;
  return Entry::kWritten | (isPlainWrite ? 0 : Entry::kTouched);
}

}  // namespace hoststate::watch::events
