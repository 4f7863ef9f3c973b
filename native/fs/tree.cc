#include "fs/tree.h"

#include "base/pool.h"
#include "fs/listing.h"

namespace hoststate::fs {
namespace {

// Each level holds two fds.
constexpr int64_t kDeepest = 256;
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

struct TreeWalk {
  const TreeRule& rule;
  int64_t mountId;
  Progress& progress;
  TreeDifference difference = {};
  // The exemptions of the directories above, each with the depth of that directory's children.
  std::vector<std::pair<const Exemption*, int64_t>> above = {};

  Attributes wantedAt(const std::string& path, const struct stat& status, int64_t depth) const {
    const bool isDirectory = S_ISDIR(status.st_mode);
    Attributes wanted = isDirectory ? rule.directories : rule.files;
    wanted.mode = changedMode(rule.modeChange, wanted, status);
    const auto [first, last] = rule.exemptions.equal_range(path);
    for (auto at = first; at != last; ++at) exempt(wanted, at->second.own);
    for (const auto& [exemption, start] : above) {
      if (exemption->maxDepth < 0 || depth - start + isDirectory <= exemption->maxDepth) {
        exempt(wanted, isDirectory ? exemption->directories : exemption->files);
      }
    }
    return wanted;
  }

  Status visitChildren(const Fd& directory, const std::string& path, int64_t depth) {
    if (depth > kDeepest) return Failure{ELOOP, "opendir", path, "nested deeper than 256 levels"};
    Result<Listing> listing = Listing::open(directory.get(), ".", path);
    if (!listing) return listing.failure();
    while (const char* name = listing->next()) {
      if (isCancelled()) return Failure{ECANCELED, "readdir", path};
      const std::string childPath = (path == "/" ? "" : path) + "/" + name;
      if (rule.skipped.count(childPath) > 0) continue;
      Fd child(openat(listing->fd(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
      const Status visited =
          child ? visit(std::move(child), childPath, depth) : lastFailure("open", childPath);
      if (!visited && visited.failure().code != ENOENT) return visited;
    }
    if (errno != 0) return lastFailure("readdir", path);
    return Done{};
  }

  Status visit(Fd fd, const std::string& path, int64_t depth) {
    const Result<int64_t> mount = mountIdOf(fd);
    if (!mount) return mount.failure();
    if (*mount != mountId) return Done{};
    const Result<Opened> entry = withStatus(std::move(fd), path);
    if (!entry) return entry.failure();
    const bool isDirectory = S_ISDIR(entry->status.st_mode);
    // A symlink given to root would be trusted from then on.
    if (S_ISLNK(entry->status.st_mode) || (isDirectory && depth == rule.maxDepth)) return Done{};

    const Attributes change = differing(wantedAt(path, entry->status, depth), entry->status);
    if (change.any() && !isDirectory && rule.skipHardLinks && entry->status.st_nlink > 1) {
      ++difference.skippedHardLinks;
    } else if (change.any()) {
      if (++difference.count <= kExamples) difference.examples.push_back(path);
      if (rule.apply) {
        Progress own;
        const Status set = setAttributes(entry->fd, change, path, &own);
        progress.entries += own.any();
        if (!set) return set;
      }
    }
    if (!isDirectory) return Done{};
    const size_t outer = above.size();
    const auto [first, last] = rule.exemptions.equal_range(path);
    for (auto at = first; at != last; ++at) above.emplace_back(&at->second, depth + 1);
    Status visited = visitChildren(entry->fd, path, depth + 1);
    above.resize(outer);
    return visited;
  }
};

}  // namespace

Result<TreeDifference> adjustTree(const std::string& path, const TreeRule& rule,
                                  Progress& progress) {
  const Result<Opened> root = withStatus(openPath(path), path);
  if (!root) return lostSight(root.failure());
  if (Status same = requireSeen(*root, rule.top, "opendir", path); !same) return same.failure();
  const Result<int64_t> mountId = mountIdOf(root->fd);
  if (!mountId) return mountId.failure();
  TreeWalk walk{rule, *mountId, progress};
  if (Status walked = walk.visitChildren(root->fd, path, 0); !walked)
    return lostSight(walked.failure());
  return std::move(walk.difference);
}

}  // namespace hoststate::fs
