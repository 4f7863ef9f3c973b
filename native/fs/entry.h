#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include <cstdint>
#include <optional>
#include <string>

#include "fs/walk.h"

namespace hoststate::fs {

// What to set; -1 leaves that one alone.
struct Attributes {
  int64_t mode = -1;
  int64_t uid = -1;
  int64_t gid = -1;

  bool any() const { return mode >= 0 || uid >= 0 || gid >= 0; }
};

struct Inspection {
  struct stat status;
  std::optional<struct statfs> filesystem;
};

// Names an inode, to make sure that it is still the one that was looked at.
std::string identityOf(const struct stat& status);

// stat(2) and, with `askFilesystem`, statfs(2), which always reaches a network filesystem's server.
Result<Inspection> inspect(const std::string& path, bool lastMayBeLink, bool askFilesystem);

// chown(2), then chmod(2), through the fd.
Status setAttributes(const Fd& fd, const Attributes& attributes, const std::string& path);
Status setAttributes(const std::string& path, const std::string& identity,
                     const Attributes& attributes);

// mkdir(2). Nobody else can enter it before it has its owner and mode.
// This and the next make it only on the mount `mountId`, unless that is -1.
Status makeDirectory(const std::string& path, const Attributes& attributes, int64_t mountId);
// An empty file, as the mount point for a file.
Status makeFile(const std::string& path, int64_t mountId);
// unlink(2), or rmdir(2).
Status removeEntry(const std::string& path, bool isDirectory);
Result<bool> isEmptyDirectory(const std::string& path);

}  // namespace hoststate::fs
