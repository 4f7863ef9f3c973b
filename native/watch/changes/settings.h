#pragma once

#include "watch/scan/scan.h"

namespace hoststate::watch {

// What JS decided for one watcher of net changes. src/binding/watch.ts has the same.
struct ChangeSettings {
  enum class Poll { kNever, kAuto, kAlways };
  enum class SnapshotUse {
    kNone,
    kKeep,     // start from it, and keep it up
    kCompare,  // only start from it
    kWrite,    // only write it, once
  };

  Scope scope;
  std::vector<uid_t> trustedLinkOwners;  // on the way to the snapshot
  bool initial = false;
  bool allowMissing = false;
  bool findsMoves = true;
  Poll poll = Poll::kAuto;
  SnapshotUse snapshotUse = SnapshotUse::kNone;
  Stamp settle = 0;
  Stamp maxWait = 0;  // 0 for no limit
  std::chrono::milliseconds pollEvery{0};
  std::chrono::milliseconds coalesce{0};
  std::chrono::milliseconds timeout{0};  // a scan that is stuck for this long is reported

  bool isOneScan() const { return snapshotUse >= SnapshotUse::kCompare; }
};

}  // namespace hoststate::watch
