#pragma once

#include <cstdint>

#include "base/syscalls.h"

namespace hoststate::fs {

// statx(2) is spelled out, since the oldest C libraries we run on lack it.
struct Statx {
  static constexpr uint32_t kType = 0x1, kBasicFields = 0x7ff, kBirthTime = 0x800,
                            kMountId = 0x1000;
  static constexpr int kForceSync = 0x2000, kDontSync = 0x4000;

  bool read(int directory, const char* name, int flags, uint32_t fields) {
    return callKernel(Syscall::kStatx, directory, name, flags, fields, this) == 0;
  }

  struct Timestamp {
    int64_t seconds;
    uint32_t nanoseconds, reserved;
  };
  uint32_t mask, blockSize;
  uint64_t attributes;
  uint32_t links, uid, gid;
  uint16_t mode, padding;
  uint64_t inode, size, blocks, attributesMask;
  Timestamp atime, birth, ctime, mtime;
  uint32_t specialMajor, specialMinor, major, minor;
  uint64_t mountId;
  uint8_t rest[104];
};
static_assert(sizeof(Statx) == 256);

}  // namespace hoststate::fs
