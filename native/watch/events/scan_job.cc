#include "watch/events/scan_job.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "fs/walk.h"
#include "watch/events/scan.h"
#include "watch/inotify/add_watch.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;

constexpr uint64_t kStepsPerDrain = 32;

void fail(ScanResult& result, Failure failure) {
  result.kind = Kind::kFailed;
  result.failure = std::move(failure);
}

}  // namespace

ScanJob::ScanJob(std::shared_ptr<const Fd> inotify, std::weak_ptr<Ancestors> ancestors,
                 std::shared_ptr<Channel> channel, Settings settings, std::vector<Task> tasks)
    : inotify_(std::move(inotify)),
      ancestors_(std::move(ancestors)),
      channel_(std::move(channel)),
      settings_(std::move(settings)),
      tasks_(std::move(tasks)),
      results_(tasks_.size()) {}

void ScanJob::run() {
  const std::vector<bool> skipped = askWhichToSkip();
  for (size_t i = 0; i < tasks_.size() && !isAbandoned_; ++i) {
    const Task& task = tasks_[i];
    if (task.isRoot()) {
      lookAtRoot(task, results_[i]);
    } else if (task.wasSkipped != skipped[i]) {
      lookAtChild(task, skipped[i], results_[i]);
    }
    noteProgress();
    if (!isAbandoned_) ++finished_;
  }
  parent_.reset();
  leaveDirectory();
  isOver_ = true;
  channel_->wake();
}

std::vector<bool> ScanJob::askWhichToSkip() {
  std::vector<bool> skipped(tasks_.size());
  if (!settings_.filtered) return skipped;
  const auto isAsked = [](const Task& task) { return task.enter && !task.isRoot(); };
  std::vector<std::string> paths;
  for (const Task& task : tasks_) {
    if (isAsked(task)) paths.push_back(task.path);
  }
  if (paths.empty()) return skipped;
  const std::string skips = ask(std::move(paths));
  for (size_t i = 0, next = 0; i < tasks_.size(); ++i) {
    skipped[i] = isAsked(tasks_[i]) && skips[next++];
  }
  return skipped;
}

Result<Located> ScanJob::locateRoot(const Task& task, bool anchor, Route& route) {
  int64_t mountAbove = -1;
  LocateOptions options{settings_.trustedLinkOwners};
  options.isPassive = settings_.passive;
  options.watch = [&](const Fd& directory, const std::string& next) {
    if (anchor) return watchDirectory(directory, kNameEvents | IN_ATTRIB);
    // The top of a mount can't be renamed.
    const Result<int64_t> mount = fs::mountIdOf(directory);
    const bool isTop = parentPath(next) == "/" || (mount && *mount != mountAbove);
    if (mount) mountAbove = *mount;
    const std::shared_ptr<Ancestors> ancestors = ancestors_.lock();
    if (ancestors && !isTop) areAncestorsMarked_ &= ancestors->mark(directory);
    return -1;
  };
  options.approach = [&](const std::string& next) {
    if (task.isDead(next)) return ETIME;
    setCurrentPath(next);
    noteProgress();
    return 0;
  };
  setCurrentPath("/");
  Result<Located> found = locate(task.path, options, route);
  route.isAnchored = anchor;
  return found;
}

void ScanJob::lookAtRoot(const Task& task, ScanResult& result) {
  // A tree's own watch tells when it moves or goes, and `Ancestors` when a directory above it does.
  // So it is spared the watches on the way to it.
  areAncestorsMarked_ = true;
  Result<Located> found = locateRoot(task, !settings_.recursive, result.route);
  const bool isPlainTree =
      found && S_ISDIR(found->mode) && result.route.plainFrom == 0 && areAncestorsMarked_;
  if (settings_.recursive && !isPlainTree) found = locateRoot(task, true, result.route);
  if (!found) {
    fail(result, found.failure());
    const int code = result.failure.code;
    if (code == ENOENT || code == ENOTDIR) result.kind = Kind::kAbsent;
    return;
  }
  if (S_ISDIR(found->mode)) {
    lookAtDirectory(task, found->inode, ".", result);
    // It went just now, and nothing would tell of its return.
    if (result.kind == Kind::kAbsent) result.kind = Kind::kUnreachable;
    return;
  }

  const int wd = watchInode(found->inode, settings_.kernelMask());
  if (wd < 0) return fail(result, {-wd, "inotify_add_watch", task.path});
  if (wd == task.knownWd && task.changedSince == kNoStamp) return;
  result.kind = Kind::kFile;
  result.flags = S_ISREG(found->mode) ? 0 : Entry::kSpecial;
  result.flags |= changeFlags(found->inode, "", task.changedSince);
  result.node = std::make_unique<Node>(nullptr, "", Node::State::kArmed);
  result.node->wd = wd;
}

// Returns 0 or an errno. Follows no symlink, and makes sure that it is the very directory meant.
int ScanJob::openParent(const Task& task) {
  if (parentOf_ && parentOf_->parentWd == task.parentWd &&
      parentOf_->parentPath == task.parentPath) {
    return 0;
  }
  parentOf_ = nullptr;
  parent_.reset();
  parent_ = openByRealPath(task.parentPath);
  if (!parent_) return errno;
  const int wd = watchDirectory(parent_, IN_DELETE_SELF);
  if (wd != task.parentWd) return wd < 0 && wd != -ENOSPC ? -wd : ENOENT;
  parentOf_ = &task;
  return 0;
}

void ScanJob::lookAtChild(const Task& task, bool isSkipped, ScanResult& result) {
  setCurrentPath(childPath(task.parentPath, task.name));
  if (const int code = openParent(task)) {
    fail(result, {code, "open", task.path});
    if (isGone(code)) result.kind = Kind::kUnreachable;
    return;
  }
  if (task.enter && !isSkipped) {
    lookAtDirectory(task, parent_, task.name.c_str(), result);
    if (result.kind != Kind::kAbsent) return;
  }
  struct stat status;
  if (fstatat(parent_.get(), task.name.c_str(), &status, kStatFlags) != 0) {
    fail(result, lastFailure("stat", task.path));
    if (isGone(result.failure.code)) result.kind = Kind::kAbsent;
  } else if (S_ISDIR(status.st_mode)) {
    result.kind = Kind::kDirectory;
    const auto state = task.enter && !isSkipped ? Node::State::kUnarmed : Node::State::kSkipped;
    result.node = std::make_unique<Node>(nullptr, task.name, state);
  } else {
    result.kind = Kind::kFile;
    result.flags = S_ISREG(status.st_mode) ? 0 : Entry::kSpecial;
    if (task.probesWriters && hasWriter(parent_, task.name.c_str()).value_or(false))
      result.flags |= Entry::kHasWriter;
  }
}

void ScanJob::lookAtDirectory(const Task& task, const Fd& parent, const char* name,
                              ScanResult& result) {
  Fd directory(openat(parent.get(), name, O_RDONLY | kDirectoryFlags));
  const int wd = directory ? watchDirectory(directory, settings_.kernelMask()) : -errno;
  if (wd < 0 && wd != -ENOSPC) {
    fail(result, {-wd, directory ? "inotify_add_watch" : "open", task.path});
    if (!directory && isGone(-wd)) result.kind = Kind::kAbsent;
    return;
  }
  if (wd == task.knownWd && task.changedSince == kNoStamp) return;
  result.kind = task.listIfOther ? Kind::kDirectory : Kind::kOther;
  if (!task.listIfOther) return;
  result.flags = changeFlags(directory, "", task.changedSince);
  result.node = std::make_unique<Node>(nullptr, task.name);
  scanTree(*this, task, *result.node, std::move(directory), wd);
}

int ScanJob::addWatch(const Fd& inode, uint32_t mask, bool isDirectory) {
  const std::shared_ptr<const Fd> inotify = inotify_.lock();
  if (!inotify || isAbandoned_) return -ECANCELED;
  const int wd = inotify::addWatch(*inotify, inode, mask, isDirectory);
  std::lock_guard lock(mutex_);
  if (wd >= 0) watches_.push_back(wd);
  return wd;
}

std::vector<int> ScanJob::takeWatches() {
  std::lock_guard lock(mutex_);
  return std::exchange(watches_, {});
}

std::string ScanJob::ask(std::vector<std::string> paths) {
  ++asking_;
  std::string skips = channel_->ask(std::move(paths));
  --asking_;
  return skips;
}

void ScanJob::noteProgress() {
  if (++progress_ % kStepsPerDrain == 0 && (settings_.wanted & kReadEvents)) drainQueue();
}

void ScanJob::drainQueue() {
  std::lock_guard lock(drainMutex_);
  if (!isAbandoned_) drainQueue_();
}

void ScanJob::abandon() {
  std::lock_guard lock(drainMutex_);
  isAbandoned_ = true;
}

void ScanJob::setCurrentPath(std::string path) {
  std::lock_guard lock(mutex_);
  currentPath_ = std::move(path);
}

std::string ScanJob::realPathOf(const Node& node) {
  std::lock_guard lock(mutex_);
  std::string path = currentPath_;
  node.appendPath(path);
  return path;
}

void ScanJob::setBusy(const Node* node, bool isBusy) {
  std::lock_guard lock(mutex_);
  if (isBusy) {
    busy_.push_back(node);
  } else {
    busy_.erase(std::find(busy_.begin(), busy_.end(), node));
  }
}

std::string ScanJob::currentPath() {
  std::lock_guard lock(mutex_);
  std::string path = currentPath_;
  if (!busy_.empty()) busy_.front()->appendPath(path);
  return path;
}

}  // namespace hoststate::watch::events
