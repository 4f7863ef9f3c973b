#pragma once

#include <string>
#include <vector>

#include "fs/entry.h"

namespace hoststate::fs {

struct TreeRule {
  Attributes directories;
  Attributes files;
  int64_t maxDepth = -1;  // 0: only the files directly inside; -1: no limit
  bool skipHardLinks = false;
  bool apply = false;
  int64_t mountId = -1;  // the mount that the top must lie on; -1: any
};

struct TreeDifference {
  uint64_t count = 0;
  uint64_t skippedHardLinks = 0;
  std::vector<std::string> examples;
};

// Counts what differs from the rule below a directory and, with `apply`, mends it.
// Symlinks are neither followed nor changed, and no mount is entered.
Result<TreeDifference> adjustTree(const std::string& path, const TreeRule& rule);

}  // namespace hoststate::fs
