#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "host/mount_table.h"
#include "watch/model/clock.h"
#include "watch/scan/git_config.h"

namespace hoststate::watch {

enum class Poll { kNever, kAuto, kAlways };

// Which paths JS is asked about, for the patterns in `ignore`.
struct Filter {
  enum class Asks { kNothing, kDirectories, kEverything };

  Asks asks = Asks::kNothing;
  // Unless both are empty, a path can only be ignored if its name has one of the first in it, or
  // the path one of the second.
  std::vector<std::string> nameParts;
  std::vector<std::string> pathParts;

  explicit operator bool() const { return asks != Asks::kNothing; }
};

// What is scanned, and how.
struct Scope {
  std::vector<uid_t> trustedLinkOwners;  // empty for anyone
  bool followSymlinks = false;
  bool gitignore = false;
  GitConfig gitConfig;
  bool recursive = true;
  bool passive = false;  // finding a root triggers no automount
  // A plain directory that is a root gets no watches on the way to it, if `kAncestor` works there.
  bool marksAncestors = false;
  bool marksParents = false;  // then a root's own directory is marked for removals too
  Filter filter;
  std::string snapshot;  // left out, or each commit would be a change
  uint32_t depth = UINT32_MAX;
};

// What JS decides for a watcher of either kind.
struct SharedSettings {
  Scope scope;
  host::TableSettings mountTable;
  bool initial = false;
  bool allowMissing = false;
  Poll poll = Poll::kAuto;
  std::chrono::milliseconds pollEvery{0};
  std::chrono::milliseconds timeout{0};  // a scan that is stuck for this long is reported
};

}  // namespace hoststate::watch
