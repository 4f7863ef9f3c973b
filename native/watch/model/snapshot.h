// The bytes of a snapshot, as in docs/internals/formats.md. A change to them needs a new version.
#pragma once

#include <map>

#include "watch/model/tree.h"

namespace hoststate::watch {

// Each root, with the point of the mount that it was last seen on, or "" if it never was.
using RootMounts = std::map<std::string, std::string, std::less<>>;

enum class SnapshotState { kLoaded, kMissing, kDamaged, kOtherRoots, kOtherVersion };

// Of the file that a snapshot is written to, before it takes the place of the old one.
constexpr char kDraftSuffix[] = ".new";
constexpr size_t kSnapshotHeaderBytes = 24;

// The first `committed` bytes of the file are what the consumer has handled.
std::string encodeHeader(uint64_t committed);
// A file with a header and one record.
std::string encodeSnapshot(const RootMounts& roots, Directory& top);
// Records to append.
std::string encodeChanges(const std::vector<Change>& changes);
std::string encodeMounts(const RootMounts& roots);

struct Snapshot {
  SnapshotState state = SnapshotState::kMissing;
  RootMounts roots;
  std::unique_ptr<Directory> top = std::make_unique<Directory>();
  size_t treeEnd = 0;  // of the first record
  size_t committed = 0;
  bool isOldVersion = false;
};

// Whether it starts as a snapshot does, as far as it goes.
bool mayBeSnapshot(std::string_view bytes);

// With `withUncommitted`, each path that was reported and not committed is flagged, since the
// consumer may have handled it or not. Without, those records are left out.
Snapshot decodeSnapshot(std::string_view bytes, bool withUncommitted);

}  // namespace hoststate::watch
