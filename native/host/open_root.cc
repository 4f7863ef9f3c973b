#include "host/open_root.h"

#include <fcntl.h>

#include "base/thread.h"
#include "block/blkid.h"
#include "fs/walk.h"
#include "host/id_maps.h"

namespace hoststate::host {
namespace {

constexpr int kDirectoryFlags = O_PATH | O_DIRECTORY | O_CLOEXEC;

Status openIn(int directory, const std::string& name, int flags, Fd& fd, const std::string& path) {
  fd.reset(openat(directory, name.c_str(), flags | O_CLOEXEC));
  return fd ? Status(Done{}) : lastFailure("open", path);
}

// A link of /proc is followed, as it has no other meaning. Any other is the caller's to judge.
Status openNamespace(const std::string& path, Fd& fd) {
  const Result<fs::Entry> entry = fs::openParent(path);
  if (!entry) return entry.failure();
  const Result<fs::Opened> found = fs::withStatus(
      fs::isProcfs(entry->directory)
          ? Fd(openat(entry->directory.get(), entry->name.c_str(), O_PATH | O_CLOEXEC))
          : fs::openPath(path),
      path);
  if (!found) return found.failure();
  if (!S_ISREG(found->status.st_mode)) return Failure{EINVAL, "setns", path};
  return openIn(AT_FDCWD, found->fd.procPath(), O_RDONLY, fd, path);
}

Status pin(RootKind kind, const std::string& path, Root& root) {
  if (kind == RootKind::kNamespace) {
    const Status opened = openNamespace(path, root.mountNamespace);
    return opened ? readIdMapsOfOwner(root) : opened;
  }
  const Result<Fd> named = fs::openPath(path);
  if (!named) return named.failure();
  // Both come through one fd, which stays that of this process even if its pid is used again.
  const bool isProcess = kind == RootKind::kProcess;
  const std::string space = isProcess ? "ns/mnt" : ownPath("/proc/thread-self/ns/mnt");
  const Status opened =
      openIn(isProcess ? named->get() : AT_FDCWD, space, O_RDONLY, root.mountNamespace, path);
  if (!opened) return opened;
  if (isProcess) {
    if (Status read = readIdMaps(*named, root); !read) return read;
  } else if (currentRoot()) {
    root.ids = currentRoot()->ids;
  }
  return openIn(named->get(), isProcess ? "root" : ".", kDirectoryFlags, root.directory, path);
}

Status lookFromInside(const std::shared_ptr<Root>& root) {
  if (Status entered = enterRoot(root); !entered) return entered;
  if (Status top = openIn(AT_FDCWD, "/", kDirectoryFlags, root->directory, "/"); !top) return top;
  const std::string table = "/proc/thread-self/mountinfo";
  return openIn(AT_FDCWD, ownPath(table), O_RDONLY, root->mountinfo, table);
}

}  // namespace

Result<OpenedRoot> openRoot(RootKind kind, const std::string& path) {
  const auto root = std::make_shared<Root>();
  if (Status pinned = pin(kind, path, *root); !pinned) return pinned.failure();
  const Status own = openIn(AT_FDCWD, ownPath("/."), kDirectoryFlags, root->ownDirectory, "/");
  if (!own) return own.failure();
  struct stat ours, theirs, top;
  if (stat(ownPath("/proc/self/ns/mnt").c_str(), &ours) < 0 ||
      fstat(root->mountNamespace.get(), &theirs) < 0) {
    return lastFailure("stat", "/proc/self/ns/mnt");
  }
  root->isInOwnNamespace = kind != RootKind::kNamespace && fs::isSameInode(ours, theirs);

  block::preloadBlkid();
  const Status seen = runOnNewThread<Done>("hs-enter", [root] { return lookFromInside(root); });
  if (!seen) return seen.failure();
  if (fstat(root->directory.get(), &top) < 0) return lastFailure("stat", path);
  return OpenedRoot{root, "mnt:[" + std::to_string(theirs.st_ino) + "]",
                    std::to_string(top.st_dev) + "-" + std::to_string(top.st_ino)};
}

}  // namespace hoststate::host
