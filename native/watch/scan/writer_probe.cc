#include "watch/scan/writer_probe.h"

namespace hoststate::watch {
namespace {

// Some filesystems round stamps down to one second or two.
constexpr Stamp kCoarsestTick = 2 * kSecond;
// Where no lease tells, a write is taken to last this long at most.
constexpr Stamp kLongestWrite = 60 * kSecond;

bool isYoungerThan(const Stats& stats, Stamp age) {
  const Stamp now = readClock();
  return stats.ctime >= now - age && stats.ctime <= now + age;
}

}  // namespace

bool WriterProbe::hasCoarseStamp(const Stats& stats) {
  // vfat's are even seconds, and exfat's are hundredths.
  constexpr Stamp kHundredth = kSecond / 100;
  if (stats.ctime % kHundredth != 0) return false;
  return isYoungerThan(stats, stats.ctime % kSecond == 0 ? kCoarsestTick : 2 * kHundredth);
}

bool WriterProbe::isWanted(const std::string& name, const Stats& stats, bool isNamed) const {
  if (isNamed && stats.ctime <= settledAt) return true;
  if (!inodes.empty() && inodes.count(stats.inode)) return true;
  if (stats.size >= kLargeBytes) return stats.ctime >= largeSince;
  // Any write to an empty file changes its size.
  return stats.size > 0 && stats.ctime >= smallSince && !(isNamed && hinted.count(name));
}

uint16_t WriterProbe::flagsOf(const Stats& stats, std::optional<bool> hasWriter) const {
  if (hasWriter) return Entry::kProbed | (*hasWriter ? Entry::kHasWriter | Entry::kRacy : 0);
  const bool isSuspect = stats.size >= kLargeBytes || inodes.count(stats.inode);
  return Entry::kNoLease | (isSuspect && isYoungerThan(stats, kLongestWrite) ? Entry::kRacy : 0);
}

}  // namespace hoststate::watch
