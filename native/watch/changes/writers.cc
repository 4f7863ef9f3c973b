#include "watch/changes/writers.h"

namespace hoststate::watch {
namespace {

constexpr size_t kLeastToPrune = 1024;

}  // namespace

void Writers::noteHint(const Place& place, bool isOpen, bool isChange) {
  Hinted& hinted = hints_[place];
  hinted.isWritten |= isChange;
  hinted.isOpen = isOpen;
  Entry* entry = place.entry();
  if (entry && isChange && !replaced_.count(place)) entry->flags |= Entry::kWritten;
}

void Writers::noteReplaced(const Place& place) {
  hints_.erase(place);
  if (place.entry()) replaced_.try_emplace(place);
}

void Writers::forget(const Place& place) {
  hints_.erase(place);
  replaced_.erase(place);
}

void Writers::forget(Directory* directory) {
  eraseIn(hints_, directory);
  eraseIn(replaced_, directory);
}

void Writers::annotate(Directory& directory, Entry& found) {
  const auto hinted = hints_.empty() ? hints_.end() : hints_.find({&directory, found.name});
  if (hinted != hints_.end()) {
    if (hinted->second.isWritten) found.flags |= Entry::kWritten;
    // A lease knows best, a hint is next, and the rest is a guess.
    if (!found.has(Entry::kProbed | Entry::kCoarse)) found.flags &= ~Entry::kRacy;
    if (!found.has(Entry::kProbed) && hinted->second.isOpen) found.flags |= Entry::kRacy;
  } else if (!found.has(Entry::kProbed | Entry::kNoLease) && open_.count(found.stats.inode)) {
    // The scan began before this was known.
    found.flags |= Entry::kRacy;
  }
  const bool isOpen =
      found.has(Entry::kCoarse)
          ? found.has(Entry::kHasWriter) || (hinted != hints_.end() && hinted->second.isOpen)
          : found.has(Entry::kRacy);
  if (isOpen) {
    open_.insert(found.stats.inode);
  } else if (!open_.empty()) {
    open_.erase(found.stats.inode);
  }
}

void Writers::distrust(Entry& entry) {
  const auto visit = [this](Entry& each) {
    if (!each.has(Entry::kRacy)) return;
    each.flags |= Entry::kWritten;
    open_.insert(each.stats.inode);
  };
  visit(entry);
  if (!entry.directory) return;
  forEachDirectory(*entry.directory, [&](Directory& directory) {
    for (Entry& each : directory.entries()) visit(each);
  });
}

void Writers::prepare(WriterProbe& probe, Directory& top) {
  // Files that were deleted while open stay in the set until here.
  if (open_.size() > kLeastToPrune + 2 * openAfterPruning_) {
    open_.clear();
    forEachDirectory(top, [this](const Directory& directory) {
      for (const Entry& entry : directory.entries()) {
        if (entry.has(Entry::kRacy)) open_.insert(entry.stats.inode);
      }
    });
    openAfterPruning_ = open_.size();
  }
  probe.inodes.insert(open_.begin(), open_.end());
  for (const auto& [place, hinted] : hints_) probe.hinted.insert(place.name);
}

}  // namespace hoststate::watch
