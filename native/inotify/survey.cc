#include "inotify/survey.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>

#include "inotify/locate.h"
#include "inotify/scan.h"

namespace hoststate::inotify {
namespace {

using Kind = Finding::Kind;

constexpr uint64_t kBeatsPerRelief = 32;

// inotify_add_watch takes no fd. The quickest name for one is ".", in a thread that has a working
// directory of its own; where seccomp forbids that, /proc serves.
bool hasOwnDirectory() {
  thread_local const bool has = unshare(CLONE_FS) == 0;
  return has;
}

bool isGone(int code) { return code == ENOENT || code == ENOTDIR || code == ELOOP; }

void fail(Finding& finding, Failure failure) {
  finding.kind = Kind::kFailed;
  finding.failure = std::move(failure);
}

}  // namespace

Survey::Survey(std::shared_ptr<const Fd> inotify, std::shared_ptr<Channel> channel,
               Settings settings, std::vector<Task> tasks)
    : inotify_(std::move(inotify)),
      channel_(std::move(channel)),
      settings_(std::move(settings)),
      tasks_(std::move(tasks)),
      findings_(tasks_.size()) {}

void Survey::run() {
  const std::vector<bool> skipped = askWhichToSkip();
  for (size_t i = 0; i < tasks_.size() && !isAbandoned_; ++i) {
    const Task& task = tasks_[i];
    if (task.isRoot()) {
      lookAtRoot(task, findings_[i]);
    } else if (task.wasSkipped != skipped[i]) {
      lookAtChild(task, skipped[i], findings_[i]);
    }
    beat();
    if (!isAbandoned_) ++finished_;
  }
  parent_.reset();
  leaveDirectory();
  isOver_ = true;
  channel_->ring();
}

std::vector<bool> Survey::askWhichToSkip() {
  std::vector<bool> skipped(tasks_.size());
  if (!settings_.filtered) return skipped;
  const auto isAsked = [](const Task& task) { return task.enter && !task.isRoot(); };
  std::vector<std::string> paths;
  for (const Task& task : tasks_) {
    if (isAsked(task)) paths.push_back(task.path);
  }
  if (paths.empty()) return skipped;
  const std::string verdicts = ask(std::move(paths));
  for (size_t i = 0, next = 0; i < tasks_.size(); ++i) {
    skipped[i] = isAsked(tasks_[i]) && verdicts[next++];
  }
  return skipped;
}

void Survey::lookAtRoot(const Task& task, Finding& finding) {
  // A tree's own watch tells when it moves or goes, so it is spared the watches on the way to it.
  Result<Located> found = locate(*this, task, !settings_.recursive, finding.route);
  const bool isPlainTree = found && S_ISDIR(found->mode) && finding.route.plainFrom == 0;
  if (settings_.recursive && !isPlainTree) found = locate(*this, task, true, finding.route);
  if (!found) {
    fail(finding, found.failure());
    const int code = finding.failure.code;
    if (code == ENOENT || code == ENOTDIR) finding.kind = Kind::kAbsent;
    return;
  }
  if (S_ISDIR(found->mode)) {
    lookAtDirectory(task, found->inode, ".", finding);
    // It went just now, and nothing would tell of its return.
    if (finding.kind == Kind::kAbsent) finding.kind = Kind::kUnreachable;
    return;
  }

  const int wd = watchInode(found->inode, settings_.kernelMask());
  if (wd < 0) return fail(finding, {-wd, "inotify_add_watch", task.path});
  if (wd == task.knownWd && task.changedSince == kNoStamp) return;
  finding.kind = Kind::kFile;
  finding.flags = S_ISREG(found->mode) ? 0 : Entry::kSpecial;
  finding.flags |= changeFlags(found->inode, "", task.changedSince);
  finding.node = std::make_unique<Node>(nullptr, "", Node::State::kArmed);
  finding.node->wd = wd;
}

// Returns 0 or an errno. Follows no symlink, and makes sure that it is the very directory meant.
int Survey::openParent(const Task& task) {
  if (parentOf_ && parentOf_->parentWd == task.parentWd &&
      parentOf_->parentPath == task.parentPath) {
    return 0;
  }
  parentOf_ = nullptr;
  std::string_view rest = task.parentPath;
  std::string name = "/";
  for (parent_.reset(); !name.empty(); name = takeName(rest)) {
    const int fd = openat(parent_.get(), name.c_str(), O_PATH | kDirectoryFlags);
    if (fd < 0) return errno;
    parent_.reset(fd);
  }
  const int wd = watchDirectory(parent_, IN_DELETE_SELF);
  if (wd != task.parentWd) return wd < 0 && wd != -ENOSPC ? -wd : ENOENT;
  parentOf_ = &task;
  return 0;
}

void Survey::lookAtChild(const Task& task, bool isSkipped, Finding& finding) {
  goTo(childPath(task.parentPath, task.name));
  if (const int code = openParent(task)) {
    fail(finding, {code, "open", task.path});
    if (isGone(code)) finding.kind = Kind::kUnreachable;
    return;
  }
  if (task.enter && !isSkipped) {
    lookAtDirectory(task, parent_, task.name.c_str(), finding);
    if (finding.kind != Kind::kAbsent) return;
  }
  struct stat status;
  if (fstatat(parent_.get(), task.name.c_str(), &status, kStatFlags) != 0) {
    fail(finding, lastFailure("stat", task.path));
    if (isGone(finding.failure.code)) finding.kind = Kind::kAbsent;
  } else if (S_ISDIR(status.st_mode)) {
    finding.kind = Kind::kDirectory;
    const auto state = task.enter && !isSkipped ? Node::State::kUnarmed : Node::State::kSkipped;
    finding.node = std::make_unique<Node>(nullptr, task.name, state);
  } else {
    finding.kind = Kind::kFile;
    finding.flags = S_ISREG(status.st_mode) ? 0 : Entry::kSpecial;
  }
}

void Survey::lookAtDirectory(const Task& task, const Fd& parent, const char* name,
                             Finding& finding) {
  Fd directory(openat(parent.get(), name, O_RDONLY | kDirectoryFlags));
  const int wd = directory ? watchDirectory(directory, settings_.kernelMask()) : -errno;
  if (wd < 0 && wd != -ENOSPC) {
    fail(finding, {-wd, directory ? "inotify_add_watch" : "open", task.path});
    if (!directory && isGone(-wd)) finding.kind = Kind::kAbsent;
    return;
  }
  if (wd == task.knownWd && task.changedSince == kNoStamp) return;
  finding.kind = task.listIfOther ? Kind::kDirectory : Kind::kOther;
  if (!task.listIfOther) return;
  finding.flags = changeFlags(directory, "", task.changedSince);
  finding.node = std::make_unique<Node>(nullptr, task.name);
  scanTree(*this, task, *finding.node, std::move(directory), wd);
}

int Survey::watchDirectory(const Fd& directory, uint32_t mask) {
  if (!hasOwnDirectory()) return watchInode(directory, mask);
  return fchdir(directory.get()) == 0 ? addWatch(".", mask) : -errno;
}

int Survey::watchInode(const Fd& inode, uint32_t mask) {
  return addWatch(inode.procPath().c_str(), mask);
}

int Survey::addWatch(const char* path, uint32_t mask) {
  const std::shared_ptr<const Fd> inotify = inotify_.lock();
  if (!inotify || isAbandoned_) return -ECANCELED;
  // Without IN_MASK_ADD the kernel clears the mask of a known watch for a moment, and drops events.
  const int wd = inotify_add_watch(inotify->get(), path, mask | IN_MASK_ADD);
  if (wd < 0) return -errno;
  std::lock_guard lock(mutex_);
  watches_.push_back(wd);
  return wd;
}

void Survey::leaveDirectory() {
  if (hasOwnDirectory()) std::ignore = chdir("/");
}

std::vector<int> Survey::takeWatches() {
  std::lock_guard lock(mutex_);
  return std::exchange(watches_, {});
}

std::string Survey::ask(std::vector<std::string> paths) {
  ++asking_;
  std::string verdicts = channel_->ask(std::move(paths));
  --asking_;
  return verdicts;
}

void Survey::beat() {
  if (++pulse_ % kBeatsPerRelief == 0 && (settings_.wanted & kReadEvents)) relieve();
}

void Survey::relieve() {
  std::lock_guard lock(reliefMutex_);
  if (!isAbandoned_) relieve_();
}

void Survey::abandon() {
  std::lock_guard lock(reliefMutex_);
  isAbandoned_ = true;
}

void Survey::goTo(std::string path) {
  std::lock_guard lock(mutex_);
  place_ = std::move(path);
}

std::string Survey::realPathOf(const Node& node) {
  std::lock_guard lock(mutex_);
  std::string path = place_;
  node.appendPath(path);
  return path;
}

void Survey::setBusy(const Node* node, bool isBusy) {
  std::lock_guard lock(mutex_);
  if (isBusy) {
    busy_.push_back(node);
  } else {
    busy_.erase(std::find(busy_.begin(), busy_.end(), node));
  }
}

std::string Survey::whereabouts() {
  std::lock_guard lock(mutex_);
  std::string path = place_;
  if (!busy_.empty()) busy_.front()->appendPath(path);
  return path;
}

}  // namespace hoststate::inotify
