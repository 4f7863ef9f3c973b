#include "watch/scan/stats.h"

#include <sys/sysmacros.h>

#include "fs/statx.h"
#include "watch/scan/directory.h"

namespace hoststate::watch {
namespace {

using fs::Statx;

constexpr uint64_t kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, from Linux 5.8

// Unsigned, since anyone can set an mtime that overflows.
Stamp stampOf(uint64_t seconds, uint64_t nanoseconds) { return seconds * kSecond + nanoseconds; }
Stamp stampOf(const Statx::Timestamp& time) { return stampOf(time.seconds, time.nanoseconds); }

}  // namespace

int readStats(const Fd& at, const char* name, bool isRemote, Stats& stats) {
  stats = {};
  Statx x;
  const int flags = kStatFlags | (isRemote ? Statx::kForceSync : 0);
  if (x.read(at.get(), name, flags, Statx::kBasicFields | Statx::kBirthTime)) {
    stats.inode = x.inode;
    stats.size = static_cast<int64_t>(x.size);
    stats.mtime = stampOf(x.mtime);
    stats.ctime = stampOf(x.ctime);
    stats.birth = x.mask & Statx::kBirthTime ? stampOf(x.birth) : 0;
    stats.mode = x.mode;
    stats.uid = x.uid;
    stats.gid = x.gid;
    stats.links = x.links;
    stats.device = x.major << 20 | x.minor;
    stats.isMountPoint = (x.attributes & kMountRoot) != 0;
    return 0;
  }
  struct stat s;
  if (errno != ENOSYS || fstatat(at.get(), name, &s, kStatFlags) != 0) return errno;
  stats.inode = s.st_ino;
  stats.size = s.st_size;
  stats.mtime = stampOf(s.st_mtim.tv_sec, s.st_mtim.tv_nsec);
  stats.ctime = toStamp(s.st_ctim);
  stats.mode = s.st_mode;
  stats.uid = s.st_uid;
  stats.gid = s.st_gid;
  stats.links = static_cast<uint32_t>(s.st_nlink);
  stats.device = major(s.st_dev) << 20 | minor(s.st_dev);
  return 0;
}

}  // namespace hoststate::watch
