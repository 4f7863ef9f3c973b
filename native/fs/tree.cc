#include "fs/tree.h"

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

struct TreeWalk {
  const TreeRule& rule;
  int64_t mountId;
  TreeDifference difference = {};

  Status visitChildren(const Fd& directory, const std::string& path, int64_t depth) {
    if (depth > kDeepest) return Failure{ELOOP, "opendir", path, "nested deeper than 256 levels"};
    Result<Listing> listing = Listing::open(directory.get(), ".", path);
    if (!listing) return listing.failure();
    while (const char* name = listing->next()) {
      const std::string childPath = (path == "/" ? "" : path) + "/" + name;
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

    const Attributes change = differing(isDirectory ? rule.directories : rule.files, entry->status);
    if (change.any() && !isDirectory && rule.skipHardLinks && entry->status.st_nlink > 1) {
      ++difference.skippedHardLinks;
    } else if (change.any()) {
      if (++difference.count <= kExamples) difference.examples.push_back(path);
      if (rule.apply) {
        if (Status set = setAttributes(entry->fd, change, path); !set) return set;
      }
    }
    return isDirectory ? visitChildren(entry->fd, path, depth + 1) : Done{};
  }
};

}  // namespace

Result<TreeDifference> adjustTree(const std::string& path, const TreeRule& rule) {
  const Result<Fd> root = openPath(path);
  if (!root) return root.failure();
  if (Status placed = requireMount(*root, rule.mountId, "opendir", path); !placed) {
    return placed.failure();
  }
  const Result<int64_t> mountId = mountIdOf(*root);
  if (!mountId) return mountId.failure();
  TreeWalk walk{rule, *mountId};
  if (Status walked = walk.visitChildren(*root, path, 0); !walked) return walked.failure();
  return std::move(walk.difference);
}

}  // namespace hoststate::fs
