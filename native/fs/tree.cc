#include "fs/tree.h"

#include "fs/statx.h"
#include "fs/tree_walk.h"

namespace hoststate::fs {
namespace {

constexpr size_t kExamples = 5;

Attributes differing(const Attributes& wanted, const struct stat& status) {
  Attributes change;
  if (wanted.uid != status.st_uid) change.uid = wanted.uid;
  if (wanted.gid != status.st_gid) change.gid = wanted.gid;
  // chown clears the set-id bits, so the mode follows it.
  if (change.any() || wanted.mode != (status.st_mode & 07777)) change.mode = wanted.mode;
  return change;
}

int64_t changedMode(const ModeChange& change, const Attributes& wanted, const struct stat& status) {
  const bool isDirectory = S_ISDIR(status.st_mode);
  if (!(isDirectory ? change.ofDirectories : change.ofFiles)) return wanted.mode;
  mode_t mode = wanted.mode >= 0 ? wanted.mode : status.st_mode & 07777;
  // chown clears these, and a file must not get them back for its new owner.
  if (!isDirectory && wanted.mode < 0 && differing(wanted, status).any()) {
    mode &= ~(S_ISUID | (mode & S_IXGRP ? S_ISGID : 0));
  }
  mode |= change.add;
  if (isDirectory || (mode & 0111)) mode |= change.addIfExecutable;
  return mode & ~change.remove;
}

void exempt(Attributes& wanted, const Attributes& managed) {
  if (managed.mode >= 0) wanted.mode = -1;
  if (managed.uid >= 0) wanted.uid = -1;
  if (managed.gid >= 0) wanted.gid = -1;
}

struct Adjustment {
  // The exemptions of a directory and those above, each with the depth of that one's children.
  using Data = std::vector<std::pair<const Exemption*, int64_t>>;
  using Directory = WalkedDirectory<Data>;
  using Visited = Result<std::optional<Directory>>;

  const TreeRule& rule;
  const int64_t mountId;
  // Elsewhere, what the kernel remembers of an entry may be out of date.
  const bool isLocal;
  std::atomic<uint64_t> changed{0};
  std::mutex mutex = {};
  TreeDifference difference = {};

  Attributes changeAt(const Directory& parent, const std::string& path,
                      const struct stat& status) const {
    const bool isDirectory = S_ISDIR(status.st_mode);
    Attributes wanted = isDirectory ? rule.directories : rule.files;
    wanted.mode = changedMode(rule.modeChange, wanted, status);
    const auto [first, last] = rule.exemptions.equal_range(path);
    for (auto at = first; at != last; ++at) exempt(wanted, at->second.own);
    for (const auto& [exemption, start] : parent.data) {
      if (exemption->maxDepth < 0 || parent.depth - start + isDirectory <= exemption->maxDepth) {
        exempt(wanted, isDirectory ? exemption->directories : exemption->files);
      }
    }
    return differing(wanted, status);
  }

  // Counts an entry that differs, and gives whether it may be changed.
  bool count(const std::string& path, const struct stat& status) {
    const std::lock_guard lock(mutex);
    if (!S_ISDIR(status.st_mode) && rule.skipHardLinks && status.st_nlink > 1) {
      ++difference.skippedHardLinks;
      return false;
    }
    ++difference.count;
    // The first by name, so that two walks of one tree give the same.
    std::vector<std::string>& examples = difference.examples;
    if (examples.size() < kExamples || path < examples.back()) {
      examples.insert(std::upper_bound(examples.begin(), examples.end(), path), path);
      if (examples.size() > kExamples) examples.pop_back();
    }
    return true;
  }

  // In one syscall, if that can tell and the entry is on the walk's mount.
  std::optional<struct stat> quickStatus(const Fd& directory, const char* name) const {
    constexpr int kFlags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | Statx::kDontSync;
    // The type, mode, number of links, user and group.
    constexpr uint32_t kFields = 0x1f | Statx::kMountId;
    Statx found{};
    if (!isLocal || !found.read(directory.get(), name, kFlags, kFields) ||
        (found.mask & kFields) != kFields || static_cast<int64_t>(found.mountId) != mountId) {
      return std::nullopt;
    }
    struct stat status = {};
    status.st_mode = found.mode;
    status.st_nlink = found.links;
    status.st_uid = found.uid;
    status.st_gid = found.gid;
    return status;
  }

  // Nothing for another mount, whose filesystem is not asked.
  Result<std::optional<struct stat>> statusOf(const Fd& fd, const std::string& path) const {
    std::optional<struct stat> status = quickStatus(fd, "");
    if (status) return status;
    const Result<int64_t> mount = mountIdOf(fd);
    if (!mount) return mount.failure();
    if (*mount == mountId && fstat(fd.get(), &status.emplace()) < 0)
      return lastFailure("stat", path);
    return status;
  }

  // What is changed or entered is judged through the fd that this is done with.
  Visited visitOpened(const Directory& parent, const char* name, const std::string& path) {
    Fd fd(openat(parent.fd.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!fd) return lastFailure("open", path);
    const Result<std::optional<struct stat>> found = statusOf(fd, path);
    if (!found) return found.failure();
    if (!*found) return Visited(std::nullopt);
    const struct stat& status = **found;
    const bool isDirectory = S_ISDIR(status.st_mode);
    // A symlink given to root would be trusted from then on.
    if (S_ISLNK(status.st_mode) || (isDirectory && parent.depth == rule.maxDepth))
      return Visited(std::nullopt);

    const Attributes change = changeAt(parent, path, status);
    if (change.any() && count(path, status) && rule.apply) {
      Progress own;
      const Status set = setAttributes(fd, change, path, &own);
      changed += own.any();
      if (!set) return set.failure();
    }
    if (!isDirectory) return Visited(std::nullopt);
    Data above = parent.data;
    const auto [first, last] = rule.exemptions.equal_range(path);
    for (auto at = first; at != last; ++at) above.emplace_back(&at->second, parent.depth + 1);
    return Visited(Directory{std::move(fd), std::move(above)});
  }

  Visited visit(const Directory& parent, const char* name, const std::string& path) {
    if (rule.skipped.count(path) > 0) return Visited(std::nullopt);
    const std::optional<struct stat> status =
        rule.apply ? std::nullopt : quickStatus(parent.fd, name);
    if (status && !S_ISDIR(status->st_mode)) {
      if (!S_ISLNK(status->st_mode) && changeAt(parent, path, *status).any()) count(path, *status);
      return Visited(std::nullopt);
    }
    Visited visited = visitOpened(parent, name, path);
    if (!visited && visited.failure().code == ENOENT) return Visited(std::nullopt);
    return visited;
  }

  static Status unreadable(const Failure& failure) {
    return failure.code == ENOENT ? Status(Done{}) : failure;
  }
  static Status leave(const Directory&) { return Done{}; }
};

}  // namespace

Result<TreeDifference> adjustTree(const std::string& path, const TreeRule& rule,
                                  Progress& progress) {
  Result<Opened> root = withStatus(openPath(path), path);
  if (!root) return lostSight(root.failure());
  if (Status same = requireSeen(*root, rule.top, "opendir", path); !same) return same.failure();
  const Result<int64_t> mountId = mountIdOf(root->fd);
  if (!mountId) return mountId.failure();
  Adjustment adjustment{rule, *mountId, isLocalFilesystem(root->fd)};
  const Status walked = TreeWalk<Adjustment>::run(adjustment, {std::move(root->fd), {}}, path);
  progress.entries += adjustment.changed;
  if (!walked) return lostSight(walked.failure());
  return std::move(adjustment.difference);
}

}  // namespace hoststate::fs
