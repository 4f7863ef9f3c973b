#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/pool.h"
#include "base/thread.h"
#include "fs/listing.h"

namespace hoststate::fs {

// Whether the filesystem is one of a disk or of memory: no server or daemon answers for it.
bool isLocalFilesystem(const Fd& fd);

// All walks of the process share a few threads beside their own. False if none is to spare.
bool reserveWalkThread();
void releaseWalkThread();

// A directory that a walk has entered, with what its visitor keeps for it.
template <typename Data>
struct WalkedDirectory {
  Fd fd;
  Data data;
  std::string path = {};
  int depth = 0;
  const WalkedDirectory* parent = nullptr;

  const char* name() const { return path.c_str() + path.rfind('/') + 1; }
};

// Visits all below a directory, depth first. A large tree on a local filesystem is shared with
// other threads, which have let go of it when `run` returns. The first failure ends the walk.
// `Visitor` has these, and several threads may be in them at once:
//   Data          what it keeps for each directory
//   visit         (directory, name, path): gives the entry as a directory, to have it entered
//   unreadable    (failure): what it means that a directory can't be opened
//   leave         (directory): all below it has been visited; not called for the top
template <typename Visitor>
class TreeWalk : public std::enable_shared_from_this<TreeWalk<Visitor>> {
 public:
  using Directory = WalkedDirectory<typename Visitor::Data>;

  static Status run(Visitor& visitor, Directory top, const std::string& path) {
    const auto walk = std::make_shared<TreeWalk>(visitor);
    top.path = path;
    walk->enter(std::move(top), nullptr);
    walk->help();
    std::unique_lock lock(walk->mutex_);
    walk->changed_.wait(lock, [&] { return walk->helpers_ == 0; });
    return walk->failure_ ? Status(*walk->failure_) : Done{};
  }

  explicit TreeWalk(Visitor& visitor) : visitor_(visitor) {}

 private:
  // Each level holds two fds.
  static constexpr int kDeepest = 256;
  // A thread is worth starting once for so many entries.
  static constexpr uint64_t kEntriesPerThread = 512;

  struct Node {
    Directory directory;
    std::shared_ptr<Node> parent;
    // The threads that are reading it, and the directories in it that have not been left.
    std::atomic<size_t> users{1};
    std::mutex mutex;
    std::optional<Listing> listing;
  };
  using NodePtr = std::shared_ptr<Node>;

  void check(const Status& status) {
    if (status) return;
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = status.failure();
    hasFailed_ = true;
  }

  void enter(Directory directory, const NodePtr& parent) {
    const auto node = std::make_shared<Node>();
    node->directory = std::move(directory);
    node->parent = parent;
    Directory& own = node->directory;
    if (parent) {
      ++parent->users;
      own.parent = &parent->directory;
      own.depth = own.parent->depth + 1;
    }
    if (own.depth > kDeepest) {
      check(Failure{ELOOP, "opendir", own.path, "nested deeper than 256 levels"});
    } else if (Result<Listing> listing = Listing::open(own.fd.get(), ".", own.path)) {
      node->listing.emplace(std::move(*listing));
      const std::lock_guard lock(mutex_);
      unread_.push_back(node);
      changed_.notify_one();
    } else {
      check(visitor_.unreadable(listing.failure()));
    }
    read(node);
  }

  bool nextName(Node& node, std::string& name) {
    const std::lock_guard lock(node.mutex);
    if (!node.listing || hasFailed_) return false;
    if (const char* next = node.listing->next()) {
      name = next;
      return true;
    }
    // ENOENT is what reading a directory gives once it has been removed.
    if (errno != 0 && errno != ENOENT) check(lastFailure("readdir", node.directory.path));
    node.listing.reset();
    return false;
  }

  // The caller is one of the node's users, and no longer is afterwards.
  void read(const NodePtr& node) {
    const Directory& directory = node->directory;
    std::string name, path = directory.path == "/" ? "/" : directory.path + "/";
    for (const size_t start = path.size(); nextName(*node, name);) {
      path.resize(start);
      path += name;
      if (isCancelled_) {
        check(Failure{ECANCELED, "readdir", path});
        break;
      }
      if (++entries_ % kEntriesPerThread == 0) addHelper(directory.fd);
      Result<std::optional<Directory>> child = visitor_.visit(directory, name.c_str(), path);
      if (!child) {
        check(child.failure());
      } else if (*child) {
        (*child)->path = path;
        enter(std::move(**child), node);
      }
    }
    finish(node);
  }

  void finish(const NodePtr& node) {
    {
      const std::lock_guard lock(mutex_);
      unread_.erase(std::remove(unread_.begin(), unread_.end(), node), unread_.end());
    }
    for (Node* at = node.get(); --at->users == 0; at = at->parent.get()) {
      if (!at->parent) {
        const std::lock_guard lock(mutex_);
        isFinished_ = true;
        changed_.notify_all();
        return;
      }
      if (isCancelled_) check(Failure{ECANCELED, "readdir", at->directory.path});
      if (!hasFailed_) check(visitor_.leave(at->directory));
    }
  }

  // Joins in at the directory that was entered first, which is likely to have the most left.
  void help() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return isFinished_ || !unread_.empty(); });
      if (isFinished_) return;
      const NodePtr node = unread_.front();
      ++node->users;
      lock.unlock();
      read(node);
    }
  }

  void addHelper(const Fd& directory) {
    // A server that stops answering must cost one thread.
    if (isRemote_ || !reserveWalkThread()) return;
    if (!isLocalFilesystem(directory)) {
      isRemote_ = true;
      return releaseWalkThread();
    }
    countHelpers(1);
    const auto body = [self = this->shared_from_this()] {
      self->help();
      releaseWalkThread();
      self->countHelpers(-1);
    };
    if (startAbandonableThread("hoststate-walk", body)) return;
    releaseWalkThread();
    countHelpers(-1);
  }

  void countHelpers(int change) {
    const std::lock_guard lock(mutex_);
    helpers_ += change;
    changed_.notify_all();
  }

  // These two are the caller's, and no helper uses them after it has been counted out.
  Visitor& visitor_;
  const std::atomic<bool>& isCancelled_ = cancellationFlag();
  std::atomic<uint64_t> entries_{0};
  std::atomic<bool> hasFailed_{false}, isRemote_{false};

  std::mutex mutex_;
  std::condition_variable changed_;
  // The directories that may have names left.
  std::vector<NodePtr> unread_;
  std::optional<Failure> failure_;
  int helpers_ = 0;
  bool isFinished_ = false;
};

}  // namespace hoststate::fs
