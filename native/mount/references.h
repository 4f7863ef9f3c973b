#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate::mount {

// A file that a process refers to.
struct Reference {
  int pid;
  const char* kind;  // fd, cwd, root, exe, mmap or socket
  std::string path;
  int64_t mountId;  // -1 if the kernel would not say
  std::string command;
};

struct References {
  std::vector<Reference> found;
  bool complete = true;  // false if a process could not be looked at
};

// The processes whose pid leaves `index` when divided by `count`, so that threads can share a scan.
struct Share {
  int64_t index, count;
};

// Scans /proc for references at or below any of `directories`, and for the sockets named as
// "socket:[inode]". It reads links and never stats them, so a dead mount can't block it.
Result<References> findReferences(const std::vector<std::string>& directories,
                                  const std::vector<std::string>& sockets, Share share);

}  // namespace hoststate::mount
