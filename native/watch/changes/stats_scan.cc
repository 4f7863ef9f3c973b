#include "watch/changes/stats_scan.h"

#include <dirent.h>

#include "watch/scan/filesystem.h"

namespace hoststate::watch {
namespace {

class StatsBuilder final : public TreeBuilder {
 public:
  explicit StatsBuilder(StatsScan& scan) : scan_(scan) {}

  Needs begin(Listing& listing) override {
    const Visit& visit = *listing.visit;
    directory_ = visit.level == 0 ? scan_.lookups[visit.task].found.get()
                                  : static_cast<Directory*>(visit.node);
    directory_->reserve(listing.size);
    return Needs::kStatsToCompare;
  }

  void* add(Listing& listing, Found& found) override {
    using Why = Directory::Omission;
    Directory* below = nullptr;
    if (found.state == Found::State::kPresent) {
      below = addEntry(listing, found);
    } else if (found.state == Found::State::kUnknown) {
      directory_->omitted.emplace_back(found.name, Why::kUnknown);
    } else if (found.isIgnoredByGit) {
      // A name that a hint gave has no type if it is gone.
      if (found.type != DT_UNKNOWN)
        directory_->omitted.emplace_back(
            found.name, found.type == DT_DIR ? Why::kGitIgnoredDirectory : Why::kGitIgnoredFile);
    } else if (found.state != Found::State::kGone) {
      directory_->omitted.emplace_back(
          found.name, found.type == DT_DIR ? Why::kIgnoredDirectory : Why::kIgnoredFile);
    }
    listing.info.takeDetailsOf(found);
    return below;
  }

  void end(Listing& listing) override {
    directory_->isListed = listing.isListed;
    directory_->isBeyondDepth = listing.isBeyondDepth;
    directory_->ownerData = std::make_unique<ScanInfo>(std::move(listing.info));
  }

 private:
  // Returns the directory to enter, if any.
  Directory* addEntry(const Listing& listing, const Found& found) {
    const bool isNamed = listing.visit->level == 0;
    Entry& entry = directory_->add({std::string(found.name), *found.stats});
    Stats& stats = entry.stats;
    filesystems_.identify(found.followed ? *found.followed : *listing.fd,
                          found.followed ? "" : found.name.data(), stats);
    if (found.type == DT_REG)
      entry.flags = scan_.probe.flagsFor(entry.name, stats, isNamed,
                                         [&] { return hasWriter(listing, found); });
    if (!isNamed) return entry.directory.get();
    // A new mode or owner may open or bar the way to anything below.
    const std::optional<Stats>& covered = scan_.lookups[listing.visit->task].covered[found.target];
    const bool isCovered = covered && covered->isSameInode(stats) && covered->hasSameAccess(stats);
    return isCovered ? nullptr : entry.directory.get();
  }

  StatsScan& scan_;
  Directory* directory_ = nullptr;
  FilesystemIds filesystems_;
};

}  // namespace

std::unique_ptr<TreeBuilder> StatsScan::makeBuilder() {
  return std::make_unique<StatsBuilder>(*this);
}

}  // namespace hoststate::watch
