#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate::fs {

// Where the walk down one path of a list ended early: at a symlink, or at a missing component.
struct WalkEnd {
  size_t index;
  std::string path;
  std::optional<Symlink> symlink;
};

// Leaves out the paths that are there, and those that fail in another way.
std::vector<WalkEnd> findWalkEnds(const std::vector<std::string>& paths);

}  // namespace hoststate::fs
