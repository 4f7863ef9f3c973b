#include "fs/tree_walk.h"

#include <sched.h>
#include <sys/statfs.h>

namespace hoststate::fs {
namespace {

constexpr int kMostHelpers = 3;

std::atomic<int> helpers{0};

int spareCores() {
  cpu_set_t cores;
  // It fails on a machine with more cores than the set can hold.
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) - 1 : kMostHelpers;
}

}  // namespace

bool isLocalFilesystem(const Fd& fd) {
  struct statfs filesystem;
  if (fstatfs(fd.get(), &filesystem) < 0) return false;
  switch (static_cast<uint32_t>(filesystem.f_type)) {
    case 0xEF53:      // ext2, ext3 and ext4
    case 0x58465342:  // xfs
    case 0x9123683E:  // btrfs
    case 0xF2F52010:  // f2fs
    case 0x2FC12FC1:  // zfs
    case 0x01021994:  // tmpfs
    case 0x794C7630:  // overlay
      return true;
    default:
      return false;
  }
}

bool reserveWalkThread() {
  static const int most = std::min(kMostHelpers, spareCores());
  if (++helpers <= most) return true;
  --helpers;
  return false;
}

void releaseWalkThread() { --helpers; }

}  // namespace hoststate::fs
