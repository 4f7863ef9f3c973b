#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate::fs {

// Where the walk down one path of a list ended early: at a symlink, a missing component or an
// error.
struct WalkEnd {
  size_t index;
  Failure failure;
};

// Leaves out the paths that are there.
std::vector<WalkEnd> findWalkEnds(const std::vector<std::string>& paths);

}  // namespace hoststate::fs
