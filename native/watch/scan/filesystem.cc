#include "watch/scan/filesystem.h"

#include <fcntl.h>
#include <sys/statfs.h>

#include <cstring>

#include "fs/contents.h"
#include "watch/model/bytes.h"
#include "watch/scan/stats.h"

namespace hoststate::watch {
namespace {

// For how long an inode's number and stats stand for one file.
enum class Numbering {
  kByUuid,   // stored on the disk, and f_fsid is the filesystem's UUID
  kStored,   // stored too, but f_fsid may follow the device number
  kPerBoot,  // from a counter that starts again at each boot
  kImage,    // two images that were built alike have the same numbers and times
  kUnknown,  // up to a server
};

Numbering numberingOf(uint32_t type) {
  switch (type) {
    case 0xef53:      // ext2, ext3, ext4
    case 0x9123683e:  // btrfs
      return Numbering::kByUuid;
    case 0x4d44:      // vfat, msdos
    case 0x2011bab0:  // exfat
      return Numbering::kPerBoot;
    case 0x73717368:  // squashfs
    case 0xe0f5e1e2:  // erofs
    case 0x28cd3d45:  // cramfs
    case 0x9660:      // iso9660
      return Numbering::kImage;
    case 0x65735546:  // FUSE
    case 0xff534d42:  // cifs
    case 0xfe534d42:  // smb3
    case 0x01021997:  // 9p
    case 0x786f4256:  // vboxsf
      return Numbering::kUnknown;
    default:
      return Numbering::kStored;
  }
}

std::string readOwn(const std::string& path) {
  return fs::readKernelFile(AT_FDCWD, ownPath(path)).value_or("");
}

// Goes up whenever a device gets another medium, or a loop device another file.
std::string diskSequence(uint32_t device) {
  const std::string directory =
      "/sys/dev/block/" + std::to_string(device >> 20) + ':' + std::to_string(device & 0xfffff);
  const std::string own = readOwn(directory + "/diskseq");
  return own.empty() ? readOwn(directory + "/../diskseq") : own;
}

uint32_t hashOf(const struct statfs& filesystem, Numbering numbering, uint32_t device) {
  ByteWriter out;
  out.fixed(filesystem.f_type, 4);
  if (numbering == Numbering::kByUuid) {
    uint32_t halves[2];
    std::memcpy(halves, &filesystem.f_fsid, sizeof halves);
    for (const uint32_t half : halves) out.fixed(half, 4);
  }
  if (numbering == Numbering::kPerBoot || numbering == Numbering::kImage)
    out.text(readOwn("/proc/sys/kernel/random/boot_id"));
  if (numbering == Numbering::kImage) {
    out.number(device);
    out.number(filesystem.f_blocks);
    out.text(diskSequence(device));
  }
  return crc32c(out.bytes) % ((1u << Stats::kFilesystemBits) - 1) + 1;
}

}  // namespace

void FilesystemIds::identify(const Fd& at, const char* name, Stats& stats) {
  auto known = byDevice_.find(stats.device);
  if (known == byDevice_.end()) {
    const Fd opened(*name ? openat(at.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1);
    const Fd& inode = *name ? opened : at;
    Stats now;
    struct statfs filesystem;
    if (!inode || readStats(inode, "", false, now) != 0 || now.device != stats.device ||
        fstatfs(inode.get(), &filesystem) != 0) {
      return;
    }
    const Numbering numbering = numberingOf(static_cast<uint32_t>(filesystem.f_type));
    const Id id{hashOf(filesystem, numbering, stats.device), numbering <= Numbering::kStored};
    known = byDevice_.emplace(stats.device, id).first;
  }
  stats.filesystem = known->second.hash;
  stats.keepsInodes = known->second.keepsInodes;
}

}  // namespace hoststate::watch
