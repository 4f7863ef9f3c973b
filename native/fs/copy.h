#pragma once

#include <string>

#include "fs/entry.h"

namespace hoststate::fs {

// A regular file, at a path with no symlinks. A call is raced unless the file stays as it was seen.
struct SeenFile {
  std::string path;
  Seen seen;
};

// Writes all of `source` to `to`, which has the name `path`. Fails with `beingWritten` if someone
// is writing the source. It stops when cancelled, as does the next.
Status copyFile(const SeenFile& source, const Fd& to, const std::string& path);

// It does not mind writers.
Result<bool> haveSameContents(const SeenFile& first, const SeenFile& second);

}  // namespace hoststate::fs
