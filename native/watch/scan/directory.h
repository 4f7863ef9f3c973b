// The calls that every scan is made of.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/fd.h"

namespace hoststate::watch {

constexpr int kDirectoryFlags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int kStatFlags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;

inline bool isGone(int code) { return code == ENOENT || code == ENOTDIR || code == ELOOP; }

// How many threads a large tree is worth.
int scanThreads();

// Opens with O_PATH a directory whose path has no symlink and may be of any length. Sets errno.
Fd openByRealPath(std::string_view path);

// Whether someone has this regular file open for writing. Nothing where a lease can't tell.
std::optional<bool> hasWriter(const Fd& directory, const char* name);

class NameReader {
 public:
  struct Outcome {
    int error;
    int parts;  // with more than one, a name may have come twice
  };

  // Calls `visit(name, d_type, d_ino)` for all but "." and "..", and `progress()` after each part.
  template <typename Visit, typename Progress>
  Outcome read(const Fd& directory, Visit visit, Progress progress) {
    int parts = 0;
    long bytes = 0;
    // ext4, btrfs and tmpfs give the last name the highest offset, which spares a call.
    bool isLast = false;
    while (!isLast &&
           (bytes = syscall(SYS_getdents64, directory.get(), buffer_.get(), kBytes)) > 0) {
      for (long offset = 0; offset < bytes;) {
        const auto* raw = reinterpret_cast<const RawEntry*>(&buffer_[offset]);
        const char* name = &buffer_[offset + offsetof(RawEntry, name)];
        const bool isDots = name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
        if (!isDots) visit(name, raw->type, raw->inode);
        isLast = raw->offset == INT64_MAX || raw->offset == INT32_MAX;
        offset += raw->bytes;
      }
      ++parts;
      progress();
    }
    // ENOENT: it was removed just now, so it is empty.
    return {bytes < 0 && errno != ENOENT ? errno : 0, parts};
  }

 private:
  // What getdents64(2) fills in. No libc declares it under one name.
  struct RawEntry {
    uint64_t inode;
    int64_t offset;
    uint16_t bytes;
    uint8_t type;
    char name[1];
  };

  static constexpr size_t kBytes = 64 << 10;
  const std::unique_ptr<char[]> buffer_{new char[kBytes]};
};

}  // namespace hoststate::watch
