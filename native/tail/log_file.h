#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::tail {

// A file that stays open between calls. Calls on it run in one lane, so never at once.
class HeldFile {
 public:
  explicit HeldFile(Fd fd, bool isLocked = false) : fd_(std::move(fd)), isLocked_(isLocked) {}
  // If it is still open, another thread closes it: that may wait for a server.
  ~HeldFile();

  const Fd& fd() const { return fd_; }
  void close();

 private:
  Fd fd_;
  bool isLocked_;
};
using HeldFilePtr = std::shared_ptr<HeldFile>;

struct OpenedLog {
  HeldFilePtr file;
  // As in fs::Seen.
  std::string identity;
  double inode;
  // 0 where the filesystem has none.
  double birthMs;
};
// Only a regular file is opened: a FIFO would block, and opening a device can act on it.
Result<OpenedLog> openLog(const std::string& path);

// Creates the file if it is missing, and holds an flock(2) on it. EBUSY if another has that.
Result<HeldFilePtr> lockFile(const std::string& path);

struct ReadRequest {
  HeldFilePtr file;
  int64_t offset;
  size_t length;
  bool asksForWriter;
};
// `ReadStatus` in src/binding/tail.ts has the same order.
struct ReadStatus {
  double error, size, mtimeMs, links;
  // 1 or 0, or -1 if that was not asked or can't be told.
  double hasWriter;
  double length, headLength;
};
struct Reads {
  std::vector<ReadStatus> statuses;
  // For each request the bytes that it asked for, and then the first bytes of its file.
  std::unique_ptr<char[]> bytes;
  size_t length = 0;
};
Reads readLogs(const std::vector<ReadRequest>& requests, size_t headLength);

struct Name {
  std::string name;
  double inode;
};
Result<std::vector<Name>> listWithInodes(const std::string& path);

}  // namespace hoststate::tail
