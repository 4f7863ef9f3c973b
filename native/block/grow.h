#pragma once

#include <cstdint>
#include <string>

#include "block/devices.h"

namespace hoststate::block {

// Whose ioctls do it.
enum class GrowMethod { kExt4, kXfs, kBtrfs };

struct GrowRequest {
  std::string path;  // a directory of the filesystem
  int64_t mountId;
  GrowMethod method;
  std::string device;  // its node, from which ext4's superblock is read
  // Otherwise it only says what the sizes would be.
  bool apply;
  std::string fstype;  // names its driver's folder in /sys/fs
};

// Grows a mounted filesystem over all of its devices that it can use. It never shrinks one.
Result<Growth> growFilesystem(const GrowRequest& request);

}  // namespace hoststate::block
