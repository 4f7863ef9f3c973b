#pragma once

#include "watch/scan/scope.h"

namespace hoststate::watch {

// What JS decided for one watcher of net changes. src/binding/watch.ts has the same.
struct ChangeSettings : SharedSettings {
  enum class SnapshotUse {
    kNone,
    kKeep,     // start from it, and keep it up
    kCompare,  // only start from it
    kWrite,    // only write it, once
  };

  std::vector<uid_t> trustedLinkOwners;  // on the way to the snapshot
  bool findsMoves = true;
  SnapshotUse snapshotUse = SnapshotUse::kNone;
  Stamp settle = 0;
  Stamp maxWait = 0;  // 0 for no limit
  std::chrono::milliseconds coalesce{0};

  bool isOneScan() const { return snapshotUse >= SnapshotUse::kCompare; }
};

}  // namespace hoststate::watch
