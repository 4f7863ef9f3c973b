#include "block/eject.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "block/devices.h"
#include "fs/walk.h"

namespace hoststate::block {
namespace {

Result<Fd> openLocked(const std::string& path, int operation) {
  const Result<fs::Opened> node = fs::withStatus(fs::openPath(path), path);
  if (!node) return node.failure();
  if (!S_ISBLK(node->status.st_mode)) return Failure{ENOTBLK, "open", path};
  Result<Fd> disk = fs::reopen(node->fd, O_RDONLY | O_NONBLOCK, path);
  if (disk && flock(disk->get(), operation | LOCK_NB) < 0) return lastFailure("flock", path);
  return disk;
}

}  // namespace

Result<Fd> lockDisk(const std::string& path) { return openLocked(path, LOCK_EX); }

Status requireUnlockedDisk(const std::string& path) {
  const Result<Fd> disk = openLocked(path, LOCK_SH);
  if (!disk) return disk.failure();
  // Closing is not enough: a child between fork and exec shares the lock.
  flock(disk->get(), LOCK_UN);
  return Done{};
}

Status removeDisk(const Fd& disk, const std::string& path) {
  struct stat status;
  if (fstat(disk.get(), &status) < 0) return lastFailure("fstat", path);
  // While this is open nothing can mount the disk or a partition of it.
  const Result<Fd> claim = fs::reopen(disk, O_RDONLY | O_EXCL | O_NONBLOCK, path);
  if (!claim) return claim.failure();
  if (fsync(claim->get()) < 0) return lastFailure("fsync", path);
  if (major(status.st_rdev) == LOOP_MAJOR) {
    if (ioctl(claim->get(), LOOP_CLR_FD) < 0) return lastFailure("ioctl", path);
    return Done{};
  }
  const std::string control = sysfsFolderOf(status.st_rdev) + "/device/delete";
  const Fd file(open(ownPath(control).c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return lastFailure("open", control);
  if (write(file.get(), "1", 1) < 0) return lastFailure("write", control);
  return Done{};
}

}  // namespace hoststate::block
