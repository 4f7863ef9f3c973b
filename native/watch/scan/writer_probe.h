#pragma once

#include <optional>
#include <unordered_set>

#include "watch/model/tree.h"

namespace hoststate::watch {

// Which files a scan checks for a writer. The kernel stamps a file when a write starts, so the
// stats of a file with a writer say nothing of its contents. The check takes a lease, which can
// make another program's O_NONBLOCK open fail, so it is made only where nothing else tells.
struct WriterProbe {
  // A single write of less is over before a scan is.
  static constexpr int64_t kLargeBytes = 1 << 20;

  // The `Entry` flags of a regular file. `isNamed`: the scan is for this name, and not for all in
  // its directory. `hasWriter` makes the check.
  template <typename HasWriter>
  uint16_t flagsFor(const std::string& name, const Stats& stats, bool isNamed,
                    HasWriter hasWriter) const {
    const uint16_t coarse = hasCoarseStamp(stats) ? Entry::kRacy | Entry::kCoarse : 0;
    return coarse | (isWanted(name, stats, isNamed) ? flagsOf(stats, hasWriter()) : 0);
  }

  std::unordered_set<uint64_t> inodes;     // whatever their age
  std::unordered_set<std::string> hinted;  // names of which the back end told enough
  Stamp smallSince = kNoStamp;             // by ctime
  Stamp largeSince = kNoStamp;
  Stamp settledAt = INT64_MIN;  // a named file up to this ctime may be about to settle

 private:
  static bool hasCoarseStamp(const Stats& stats);
  bool isWanted(const std::string& name, const Stats& stats, bool isNamed) const;
  uint16_t flagsOf(const Stats& stats, std::optional<bool> hasWriter) const;
};

}  // namespace hoststate::watch
