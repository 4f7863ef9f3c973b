#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fs/progress.h"
#include "fs/walk.h"

namespace hoststate::fs {

// What to set; -1 leaves that one alone.
struct Attributes {
  int64_t mode = -1;
  int64_t uid = -1;
  int64_t gid = -1;

  bool any() const { return mode >= 0 || uid >= 0 || gid >= 0; }
};

// What a look saw, and an act assumes. A part that is empty, or -1, assumes nothing.
struct Seen {
  // Names the inode, and differs for a later one that is given the same number.
  std::string identity;
  // Changes with the inode's contents, attributes or number of names.
  std::string version;
  int64_t mountId = -1;
};

struct Inspection {
  struct stat status;
  Seen seen;
  std::optional<struct statfs> filesystem;
  std::string linkTarget = {};
};
Inspection describe(const Opened& entry);

// Fails with `changedMeanwhile` unless `entry` is what was seen.
Status requireSeen(const Opened& entry, const Seen& seen, const char* syscall,
                   const std::string& path);
// A failure to reach what was seen: if it is gone, that is a race.
Failure lostSight(Failure failure);

// `lastFailure` of a call that makes a name in `directory`: if that was removed, it is a race.
Failure lastFailureIn(const Fd& directory, const char* syscall, const std::string& path);

// stat(2) and, with `askFilesystem`, statfs(2), which always reaches a network filesystem's server.
Result<Inspection> inspect(const Result<Fd>& fd, const std::string& path, bool askFilesystem);

// chown(2), then chmod(2), through the fd.
Status setAttributes(const Fd& fd, const Attributes& attributes, const std::string& path,
                     Progress* progress = nullptr);
Status setAttributes(const std::string& path, const Seen& seen, const Attributes& attributes,
                     Progress& progress);

// mkdir(2). Nobody else can enter it before it has its owner.
// This and the next two make things only on the mount `mountId`, unless that is -1.
Status makeDirectory(const std::string& path, const Attributes& attributes, int64_t mountId,
                     Progress& progress);
struct Made {
  std::string path;
  Inspection inspection;
};
// The same for `path` and all that is missing above it. Gives those that it made, top first.
Result<std::vector<Made>> makeDirectories(const std::string& path, const Attributes& attributes,
                                          int64_t mountId, Progress& progress);
// An empty file, as the mount point for a file.
Result<Inspection> makeFile(const std::string& path, int64_t mountId);
// Up to `most` of the names in it.
Result<std::vector<std::string>> listDirectory(const std::string& path, size_t most);

}  // namespace hoststate::fs
