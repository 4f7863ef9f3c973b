#include "fs/empty.h"

#include "fs/statx.h"
#include "fs/tree_walk.h"
#include "fs/writers.h"

namespace hoststate::fs {
namespace {

struct Removal {
  using Data = struct stat;
  using Directory = WalkedDirectory<Data>;
  using Visited = Result<std::optional<Directory>>;

  // The directory that holds the top.
  const Fd& outside;
  std::atomic<uint64_t> removed{0};

  // Whether each directory from the top down to this one still has its name.
  bool isInPlace(const Directory& directory) const {
    // From this depth on, it is quicker to have the kernel walk the path.
    if (directory.depth >= 3) {
      const Result<Opened> found = withStatus(openPath(directory.path, true), directory.path);
      if (found && isSameInode(found->status, directory.data)) return true;
    }
    for (const Directory* at = &directory; at; at = at->parent) {
      const Fd& parent = at->parent ? at->parent->fd : outside;
      struct stat named;
      if (fstatat(parent.get(), at->name(), &named, AT_SYMLINK_NOFOLLOW) < 0) return false;
      if (!isSameInode(named, at->data) && !isNamed(at->fd, parent, at->name())) return false;
    }
    return true;
  }

  Visited visit(const Directory& parent, const char* name, const std::string& path) {
    if (!isInPlace(parent)) return changedMeanwhile("unlink", parent.path, "it was moved away");
    if (unlinkat(parent.fd.get(), name, 0) == 0) {
      ++removed;
      return Visited(std::nullopt);
    }
    if (errno == ENOENT) return Visited(std::nullopt);
    if (errno != EISDIR) return lastFailure("unlink", path);
    // Without O_DIRECTORY, which would trigger an automount.
    Fd child(openat(parent.fd.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!child) return lostSight(lastFailure("open", path));
    const Result<int64_t> inner = mountIdOf(child), outer = mountIdOf(parent.fd);
    if (!inner || !outer) return (inner ? outer : inner).failure();
    if (*inner != *outer) return Failure{EBUSY, "rmdir", path, "it is a mount point"};
    Result<Opened> opened = withStatus(std::move(child), path);
    if (!opened) return lostSight(opened.failure());
    return Visited(Directory{std::move(opened->fd), opened->status});
  }

  static Status unreadable(const Failure& failure) { return lostSight(failure); }

  Status leave(const Directory& directory) {
    if (unlinkat(directory.parent->fd.get(), directory.name(), AT_REMOVEDIR) == 0) {
      ++removed;
    } else if (errno != ENOENT) {
      Failure failure = lostSight(lastFailure("rmdir", directory.path));
      failure.raced |= failure.code == ENOTEMPTY;
      return failure;
    }
    return Done{};
  }
};

struct RemovalCheck {
  using Data = Done;
  using Directory = WalkedDirectory<Data>;
  using Visited = Result<std::optional<Directory>>;

  std::optional<WriterSearch> writers;
  std::atomic<uint64_t> count{0};

  // Gives the type bits.
  static Result<mode_t> requireUnprotected(const Fd& parent, const char* name,
                                           const std::string& path) {
    constexpr uint64_t kImmutable = 0x10, kAppendOnly = 0x20;
    constexpr int kFlags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    Statx found{};
    if (!found.read(parent.get(), name, kFlags | Statx::kDontSync, Statx::kType)) {
      struct stat status;
      if (fstatat(parent.get(), name, &status, kFlags) < 0) return lastFailure("stat", path);
      return status.st_mode;
    }
    if (found.attributes & kImmutable) return Failure{EPERM, "unlink", path, "it is immutable"};
    if (found.attributes & kAppendOnly) return Failure{EPERM, "unlink", path, "it is append-only"};
    return mode_t{found.mode};
  }

  Visited check(const Fd& parent, const char* name, const std::string& path) {
    const Result<mode_t> type = requireUnprotected(parent, name, path);
    if (!type) return type.failure();
    if (S_ISREG(*type) && writers) {
      if (Status quiet = writers->add(parent, name, path); !quiet) return quiet.failure();
    }
    if (!S_ISDIR(*type)) return Visited(std::nullopt);
    // Without O_DIRECTORY, which would trigger an automount.
    Fd directory(openat(parent.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!directory) return lastFailure("open", path);
    if (!isOnSameMount(directory, parent)) return Visited(std::nullopt);
    return Visited(Directory{std::move(directory), {}});
  }

  Visited visit(const Directory& parent, const char* name, const std::string& path) {
    ++count;
    Visited visited = check(parent.fd, name, path);
    if (!visited && visited.failure().code == ENOENT) return Visited(std::nullopt);
    return visited;
  }

  // It may be empty, and rmdir needs no right to read it.
  static Status unreadable(const Failure& failure) {
    return failure.code == EACCES || failure.code == ENOENT ? Status(Done{}) : failure;
  }
  static Status leave(const Directory&) { return Done{}; }
};

}  // namespace

Result<uint64_t> checkRemovable(const std::string& path, bool mindsWriters) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  RemovalCheck check;
  if (mindsWriters) check.writers.emplace(entry->directory);
  RemovalCheck::Visited top = check.check(entry->directory, entry->name.c_str(), path);
  if (!top) return lostSight(top.failure());
  Status checked = *top ? TreeWalk<RemovalCheck>::run(check, std::move(**top), path) : Done{};
  if (checked && check.writers) checked = check.writers->finish();
  if (!checked) return lostSight(checked.failure());
  return check.count.load();
}

Status emptyDirectory(const std::string& path, const Seen& seen, Progress& progress) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  Result<Opened> top = withStatus(openPath(path, true), path);
  if (!top) return lostSight(top.failure());
  if (Status same = requireSeen(*top, seen, "unlink", path); !same) return same;
  if (!isOnSameMount(top->fd, entry->directory)) return changedMeanwhile("unlink", path);
  Removal removal{entry->directory};
  Status emptied = TreeWalk<Removal>::run(removal, {std::move(top->fd), top->status}, path);
  progress.entries += removal.removed;
  return emptied;
}

}  // namespace hoststate::fs
