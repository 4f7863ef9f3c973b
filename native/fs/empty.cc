#include "fs/empty.h"

#include "base/pool.h"
#include "fs/listing.h"
#include "fs/statx.h"
#include "fs/writers.h"

namespace hoststate::fs {
namespace {

// Each level holds two fds.
constexpr int kDeepest = 256;

// A directory on the way down, and its name in the one above.
struct Level {
  const Fd& fd;
  const Fd& parent;
  const std::string& name;
  const Level* above;

  bool isInPlace() const { return isNamed(fd, parent, name) && (!above || above->isInPlace()); }
};

Status removeChildren(const Level& level, const std::string& path, int depth, Progress& progress) {
  if (depth > kDeepest) return Failure{ELOOP, "opendir", path, "nested deeper than 256 levels"};
  Result<Listing> listing = Listing::open(level.fd.get(), ".", path);
  if (!listing) return lostSight(listing.failure());
  while (const char* next = listing->next()) {
    const std::string name = next, childPath = path + "/" + name;
    if (isCancelled()) return Failure{ECANCELED, "unlink", childPath};
    if (!level.isInPlace()) return changedMeanwhile("unlink", path, "it was moved away");
    if (unlinkat(level.fd.get(), next, 0) == 0) {
      ++progress.entries;
      continue;
    }
    if (errno == ENOENT) continue;
    if (errno != EISDIR) return lastFailure("unlink", childPath);
    // Without O_DIRECTORY, which would trigger an automount.
    const Fd child(openat(level.fd.get(), next, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!child) return lostSight(lastFailure("open", childPath));
    const Result<int64_t> inner = mountIdOf(child), outer = mountIdOf(level.fd);
    if (!inner || !outer) return (inner ? outer : inner).failure();
    if (*inner != *outer) return Failure{EBUSY, "rmdir", childPath, "it is a mount point"};
    const Status emptied =
        removeChildren({child, level.fd, name, &level}, childPath, depth + 1, progress);
    if (!emptied) return emptied;
    if (unlinkat(level.fd.get(), name.c_str(), AT_REMOVEDIR) == 0) {
      ++progress.entries;
    } else if (errno != ENOENT) {
      Failure failure = lostSight(lastFailure("rmdir", childPath));
      failure.raced |= failure.code == ENOTEMPTY;
      return failure;
    }
  }
  // That is what reading a directory gives once it has been removed.
  if (errno != 0 && errno != ENOENT) return lastFailure("readdir", path);
  return Done{};
}

struct RemovalCheck {
  std::optional<WriterSearch> writers;
  uint64_t count = 0;

  // Gives the type bits.
  static Result<mode_t> requireUnprotected(const Fd& parent, const char* name,
                                           const std::string& path) {
    constexpr uint64_t kImmutable = 0x10, kAppendOnly = 0x20;
    constexpr int kFlags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    Statx found{};
    if (!found.read(parent.get(), name, kFlags | Statx::kDontSync, Statx::kType)) {
      // Before Linux 4.11, or behind a seccomp filter.
      struct stat status;
      if (fstatat(parent.get(), name, &status, kFlags) < 0) return lastFailure("stat", path);
      return status.st_mode;
    }
    if (found.attributes & kImmutable) return Failure{EPERM, "unlink", path, "it is immutable"};
    if (found.attributes & kAppendOnly) return Failure{EPERM, "unlink", path, "it is append-only"};
    return mode_t{found.mode};
  }

  Status visit(const Fd& parent, const char* name, const std::string& path, int depth) {
    if (isCancelled()) return Failure{ECANCELED, "stat", path};
    const Result<mode_t> type = requireUnprotected(parent, name, path);
    if (!type) return type.failure();
    if (S_ISREG(*type) && writers) return writers->add(parent, name, path);
    if (!S_ISDIR(*type)) return Done{};
    if (depth > kDeepest) return Failure{ELOOP, "opendir", path, "nested deeper than 256 levels"};
    // Without O_DIRECTORY, which would trigger an automount.
    const Fd directory(openat(parent.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!directory) return lastFailure("open", path);
    if (!isOnSameMount(directory, parent)) return Done{};
    Result<Listing> listing = Listing::open(directory.get(), ".", path);
    // It may be empty, and rmdir needs no right to read it.
    if (!listing) return listing.failure().code == EACCES ? Status(Done{}) : listing.failure();
    while (const char* child = listing->next()) {
      ++count;
      const Status visited = visit(directory, child, path + "/" + child, depth + 1);
      if (!visited && visited.failure().code != ENOENT) return visited;
    }
    return errno == 0 ? Status(Done{}) : lastFailure("readdir", path);
  }
};

}  // namespace

Result<uint64_t> checkRemovable(const std::string& path, bool mindsWriters) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  RemovalCheck check;
  if (mindsWriters) check.writers.emplace(entry->directory);
  Status checked = check.visit(entry->directory, entry->name.c_str(), path, 0);
  if (checked && check.writers) checked = check.writers->finish();
  if (!checked) return lostSight(checked.failure());
  return check.count;
}

Status emptyDirectory(const std::string& path, const Seen& seen, Progress& progress) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  const Result<Opened> top = withStatus(openPath(path, true), path);
  if (!top) return lostSight(top.failure());
  if (Status same = requireSeen(*top, seen, "unlink", path); !same) return same;
  if (!isOnSameMount(top->fd, entry->directory)) return changedMeanwhile("unlink", path);
  return removeChildren({top->fd, entry->directory, entry->name, nullptr}, path, 0, progress);
}

}  // namespace hoststate::fs
