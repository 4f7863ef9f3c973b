#pragma once

#include <unordered_set>

#include "watch/scan/listing.h"
#include "watch/scan/watch_table.h"

namespace hoststate::watch {

inline Directory*& nextAlias(Directory& directory) { return ScanInfo::of(directory)->nextAlias; }

inline int watchOf(const Directory& directory) {
  return directory.ownerData ? ScanInfo::of(directory)->watch : -ENOTSUP;
}

// Which watch covers which part of the tree, and which parts have none.
class Coverage : public WatchTable<Directory, Place> {
 public:
  using WatchTable::WatchTable;

  // By the directory's `ScanInfo`.
  void bind(Directory& directory, bool needsWatch) {
    const ScanInfo& info = *ScanInfo::of(directory);
    if (info.watch >= 0) WatchTable::bind(info.watch, directory);
    if (needsWatch && (info.watch < 0 || info.error != 0)) unwatched_.insert(&directory);
  }

  void unbind(Directory& directory) {
    const ScanInfo* info = ScanInfo::of(directory);
    unwatched_.erase(&directory);
    if (info && info->watch >= 0) WatchTable::unbind(info->watch, directory);
  }

  // Visits the places that a hint is about, and says whether it is about the way to one.
  template <typename Visit>
  void forEachPlace(const Hint& hint, Visit visit) {
    for (Directory* each = firstDirectory(hint.watch); each; each = nextAlias(*each))
      visit(hint.name.empty() ? Place{each->parent, each->name} : Place{each, hint.name}, false);
    std::optional<std::string_view> name;
    if (hint.kind != Hint::Kind::kEnded) name = hint.name;
    for (const Place& place : routedThrough(hint.watch, name)) visit(place, true);
  }

  const std::unordered_set<Directory*>& unwatched() const { return unwatched_; }

 private:
  std::unordered_set<Directory*> unwatched_;
};

}  // namespace hoststate::watch
