#include "block/grow.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/pool.h"
#include "block/devices.h"
#include "fs/walk.h"

namespace hoststate::block {
namespace {

template <typename Argument>
Status control(const fs::Opened& top, unsigned long command, Argument& argument,
               const GrowRequest& request) {
  if (isCancelled()) return Failure{ECANCELED, "ioctl", request.path};
  // The C libraries differ on the type of the command.
  if (ioctl(top.fd.get(), static_cast<int>(command), &argument) < 0) {
    return lastFailure("ioctl", request.path);
  }
  return Done{};
}

// A last group that is too small for its own bookkeeping is of no use.
uint64_t withoutSliver(uint64_t blocks, uint64_t first, uint64_t perGroup, uint64_t least) {
  const uint64_t rest = blocks > first ? (blocks - first) % perGroup : 0;
  return rest < least ? blocks - rest : blocks;
}

struct Extent {
  uint64_t blockBytes, blocks, usable;

  Growth growth() const { return {blocks * blockBytes, std::max(blocks, usable) * blockBytes}; }
};

// The kernel keeps the superblock in the device's cache, so this reads the live one.
Result<Extent> measureExt4(const fs::Opened& top, const GrowRequest& request) {
  const std::string& path = request.device;
  const Result<fs::Opened> node = fs::withStatus(fs::openPath(path), path);
  if (!node) return node.failure();
  if (!S_ISBLK(node->status.st_mode) || node->status.st_rdev != top.status.st_dev) {
    return Failure{ENOTBLK, "open", path, "it is not the device of " + request.path};
  }
  const Result<Fd> device = fs::reopen(node->fd, O_RDONLY, path);
  if (!device) return device.failure();
  char super[1024];
  if (pread(device->get(), super, sizeof super, 1024) != sizeof super) {
    return Failure{EIO, "read", path};
  }
  const auto field = [&super](size_t offset, size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, super + offset, bytes);
    return le64toh(value);
  };
  const Result<uint64_t> size = sizeOfDevice(top.status.st_dev);
  if (!size) return size.failure();

  const bool is64Bit = field(0x60, 4) & 0x80;
  const uint64_t blockBytes = uint64_t{1024} << (field(0x18, 4) & 15), perGroup = field(0x20, 4);
  if (perGroup == 0) return Failure{EIO, "read", path};
  const uint64_t unit =
      std::max<uint64_t>(uint64_t{1024} << (field(0x1c, 4) & 31), sysconf(_SC_PAGESIZE));
  uint64_t fitting = *size / unit * unit / blockBytes;
  if (!is64Bit) fitting = std::min<uint64_t>(fitting, UINT32_MAX);
  // As mke2fs counts: bitmaps, inodes, a copy of the superblock and the descriptors, and 50 more.
  const uint64_t descriptors = (fitting / perGroup + 1) * (is64Bit ? 64 : 32) / blockBytes + 1;
  const uint64_t least = 3 + field(0x28, 4) * field(0x58, 2) / blockBytes + descriptors +
                         field(0xce, 2) + 50 + unit / blockBytes;
  return Extent{blockBytes, field(0x4, 4) | (is64Bit ? field(0x150, 4) << 32 : 0),
                withoutSliver(fitting, field(0x14, 4), perGroup, least)};
}

Status growExt4(const fs::Opened& top, uint64_t blocks, const GrowRequest& request) {
  return control(top, _IOW('f', 16, uint64_t), blocks, request);
}

// XFS_IOC_FSGEOMETRY_V4, since its header comes only with xfsprogs.
struct XfsGeometry {
  uint32_t blockBytes, realtimeExtent, groupBlocks, groups, logBlocks, sectorBytes, inodeBytes;
  uint32_t inodePercent;
  uint64_t blocks, rest[9];
};
constexpr unsigned long kXfsGeometry = _IOR('X', 124, XfsGeometry);

Result<Extent> measureXfs(const fs::Opened& top, const GrowRequest& request) {
  constexpr uint64_t kLeastGroupBlocks = 64;
  XfsGeometry geometry{};
  if (Status read = control(top, kXfsGeometry, geometry, request); !read) return read.failure();
  const Result<uint64_t> size = sizeOfDevice(top.status.st_dev);
  if (!size) return size.failure();
  const uint64_t fitting = *size / geometry.blockBytes;
  return Extent{geometry.blockBytes, geometry.blocks,
                withoutSliver(fitting, 0, geometry.groupBlocks, kLeastGroupBlocks)};
}

Status growXfs(const fs::Opened& top, uint64_t blocks, const GrowRequest& request) {
  XfsGeometry geometry{};
  if (Status read = control(top, kXfsGeometry, geometry, request); !read) return read;
  // Someone else has grown it, and a smaller number would shrink it.
  if (geometry.blocks >= blocks) return Done{};
  struct {
    uint64_t blocks;
    uint32_t inodePercent;
  } wanted{blocks, geometry.inodePercent};
  return control(top, _IOW('X', 110, decltype(wanted)), wanted, request);
}

// A degraded pool may still have the old name of a member that it lacks.
bool isMissing(const std::string& fstype, const btrfs_ioctl_fs_info_args& filesystem,
               const btrfs_ioctl_dev_info_args& member) {
  std::string path = "/sys/fs/" + fstype + "/";
  for (int index = 0; index < BTRFS_FSID_SIZE; ++index) {
    const bool startsGroup = index >= 4 && index <= 10 && index % 2 == 0;
    char digits[4];
    std::snprintf(digits, sizeof digits, startsGroup ? "-%02x" : "%02x", filesystem.fsid[index]);
    path += digits;
  }
  path += "/devinfo/" + std::to_string(member.devid) + "/missing";
  const Fd file(open(ownPath(path).c_str(), O_RDONLY | O_CLOEXEC));
  char flag = 0;
  return member.path[0] != '/' || (file && read(file.get(), &flag, 1) == 1 && flag == '1');
}

Result<Growth> growBtrfs(const fs::Opened& top, const GrowRequest& request) {
  btrfs_ioctl_fs_info_args filesystem{};
  if (Status read = control(top, BTRFS_IOC_FS_INFO, filesystem, request); !read) {
    return read.failure();
  }
  Growth growth;
  for (uint64_t id = 1; id <= filesystem.max_id; ++id) {
    btrfs_ioctl_dev_info_args member{};
    member.devid = id;
    if (Status read = control(top, BTRFS_IOC_DEV_INFO, member, request); !read) {
      if (read.failure().code == ENODEV) continue;
      return read.failure();
    }
    if (filesystem.num_devices > 1 && isMissing(request.fstype, filesystem, member)) continue;
    // The kernel has the name that a member had for whoever mounted it.
    const char* path = filesystem.num_devices == 1 ? request.device.c_str()
                                                   : reinterpret_cast<const char*>(member.path);
    struct stat node;
    if (stat(path, &node) < 0) return lastFailure("stat", path);
    const Result<uint64_t> size = sizeOfDevice(node.st_rdev);
    if (!size) return size.failure();
    const uint64_t fitting = *size / filesystem.sectorsize * filesystem.sectorsize;
    growth.fromBytes += member.total_bytes;
    if (fitting > member.total_bytes && request.apply) {
      btrfs_ioctl_vol_args resize{};
      (std::to_string(id) + ":max").copy(resize.name, sizeof resize.name - 1);
      Status grown = control(top, BTRFS_IOC_RESIZE, resize, request);
      if (grown) grown = control(top, BTRFS_IOC_DEV_INFO, member, request);
      if (!grown) return grown.failure();
    }
    growth.toBytes += std::max<uint64_t>(member.total_bytes, request.apply ? 0 : fitting);
  }
  return growth;
}

}  // namespace

Result<Growth> growFilesystem(const GrowRequest& request) {
  const Result<Fd> point = fs::openPath(request.path);
  if (!point) return point.failure();
  if (Status placed = fs::requireMount(*point, request.mountId, "ioctl", request.path); !placed) {
    return placed.failure();
  }
  const Result<fs::Opened> top =
      fs::withStatus(fs::reopen(*point, O_RDONLY | O_DIRECTORY, request.path), request.path);
  if (!top) return top.failure();
  if (request.method == GrowMethod::kBtrfs) return growBtrfs(*top, request);

  const bool isXfs = request.method == GrowMethod::kXfs;
  const auto measure = isXfs ? measureXfs : measureExt4;
  const Result<Extent> before = measure(*top, request);
  if (!before) return before.failure();
  if (!request.apply || before->usable <= before->blocks) return before->growth();
  const Status grown = (isXfs ? growXfs : growExt4)(*top, before->usable, request);
  const Result<Extent> after = grown ? measure(*top, request) : grown.failure();
  if (!after) return after.failure();
  return Growth{before->growth().fromBytes, after->growth().fromBytes};
}

}  // namespace hoststate::block
