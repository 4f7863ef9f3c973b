#pragma once

#include <optional>
#include <string>

#include "fs/entry.h"

namespace hoststate::fs {

// Reads to the end; more than `maxBytes` is EFBIG.
Result<std::string> readAll(const Fd& fd, size_t maxBytes, const std::string& path);

struct FileContents {
  std::string bytes;
  struct stat status;
};
// Only a regular file is opened: a FIFO would block, and opening a device can act on it.
Result<FileContents> readFile(const std::string& path, size_t maxBytes);

struct Replacement {
  std::string bytes;
  // What is left out is kept from the old file.
  Attributes attributes;
  // If given, the file is replaced under a lock, and only while it holds these bytes (a missing
  // file holds none). Otherwise, and while another has the lock, it fails with EAGAIN.
  std::optional<std::string> expected;
  // Unless -1, the mount that its directory must lie on.
  int64_t mountId = -1;
};
// Write, fsync(2), rename(2): a reader or a crash finds the old file or the new one.
Status replaceFile(const std::string& path, const Replacement& replacement);

}  // namespace hoststate::fs
