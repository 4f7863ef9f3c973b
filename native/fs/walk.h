#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::fs {

// Opens an absolute path with O_PATH and follows no symlink: meeting one fails with ELOOP and
// Failure::symlink. Any other failure has the component at fault as its path.
// With `lastMayBeLink`, a symlink at the end is opened itself.
Result<Fd> openPath(const std::string& path, bool lastMayBeLink = false);

// A directory that was opened that way, and a name in it.
struct Entry {
  Fd directory;
  std::string name;
};
Result<Entry> openParent(const std::string& path);

struct Opened {
  Fd fd;
  struct stat status;
};
Result<Opened> withStatus(Result<Fd> fd, const std::string& path);

// Turns an O_PATH fd into one that can be read or written, on the very same inode.
Result<Fd> reopen(const Fd& fd, int flags, const std::string& path);

// The id that mountinfo gives the mount of `fd`. It never asks the filesystem.
Result<int64_t> mountIdOf(const Fd& fd);

// What the caller looked at is no longer what the path names.
inline Failure changedMeanwhile(const char* syscall, const std::string& path) {
  return Failure{EAGAIN, syscall, path, "it was replaced after it was looked at"};
}

// Fails with EAGAIN unless `fd` lies on that mount. An id of -1 asks nothing.
Status requireMount(const Fd& fd, int64_t mountId, const char* syscall, const std::string& path);

}  // namespace hoststate::fs
