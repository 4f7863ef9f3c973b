#pragma once

#include <unordered_map>

#include "base/fd.h"
#include "watch/model/tree.h"

namespace hoststate::watch {

// Tells which filesystem an inode is on, in a way that a snapshot can keep. Device numbers are
// reused, so one object serves one thread of one scan.
class FilesystemIds {
 public:
  // Sets `filesystem` and `keepsInodes` in the stats that were read for `name`.
  void identify(const Fd& at, const char* name, Stats& stats);

 private:
  struct Id {
    uint32_t hash;
    bool keepsInodes;
  };
  std::unordered_map<uint32_t, Id> byDevice_;
};

}  // namespace hoststate::watch
