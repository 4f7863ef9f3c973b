#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fs/entry.h"

namespace hoststate::fs {

// What others manage at a path, and so the walk leaves alone: each attribute that is not -1.
struct Exemption {
  Attributes own;
  // Below it, down to `maxDepth`.
  Attributes directories;
  Attributes files;
  int64_t maxDepth = -1;
};

// chmod(1)'s symbolic modes. They are applied to the mode that an entry is otherwise to have.
struct ModeChange {
  mode_t add = 0;
  mode_t addIfExecutable = 0;  // X
  mode_t remove = 0;
  bool ofDirectories = false;
  bool ofFiles = false;
};

struct TreeRule {
  Attributes directories;
  Attributes files;
  int64_t maxDepth = -1;  // 0: only the files directly inside; -1: no limit
  bool skipHardLinks = false;
  bool apply = false;
  Seen top;
  std::unordered_multimap<std::string, Exemption> exemptions;
  // Paths that are not even opened: that would wait for an automount which is under way.
  std::unordered_set<std::string> skipped = {};
  ModeChange modeChange = {};
};

struct TreeDifference {
  uint64_t count = 0;
  uint64_t skippedHardLinks = 0;
  std::vector<std::string> examples;
};

// Counts what differs from the rule below a directory and, with `apply`, mends it.
// Symlinks are neither followed nor changed, and no mount is entered. It stops when cancelled.
Result<TreeDifference> adjustTree(const std::string& path, const TreeRule& rule,
                                  Progress& progress);

}  // namespace hoststate::fs
