#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::watch {

// One name that was looked up on the way along a path.
struct Step {
  // No watch is needed, since something else tells of a change there.
  static constexpr int kCovered = -EEXIST;

  std::string path;  // free of symlinks
  int watch;         // on the directory that holds it; negative without one
  bool isLast;       // the path's own last name

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

// How a path led to its inode, or how far it got.
struct Route {
  std::string realPath;
  std::vector<Step> steps;
  size_t plainFrom = 0;      // the path has no symlink or ".." from this offset on
  bool isAnchored = false;   // it has asked for a watch at each step
  bool isDuplicate = false;  // of a link that is not followed, since another to there is

  bool isWatched() const {
    return std::all_of(steps.begin(), steps.end(), [](const Step& step) {
      return step.watch >= 0 || step.watch == Step::kCovered;
    });
  }
};

struct Located {
  Fd inode;  // O_PATH
  mode_t mode;
};

// What the caller of `locate` has a say in.
struct LocateOptions {
  // Whose symlinks are followed. Empty for anyone's.
  const std::vector<uid_t>& trusted;
  // Called before the last name of `next` is looked up in `directory`. Returns `Step::watch`.
  std::function<int(const Fd& directory, const std::string& next)> watch = {};
  // Returns an errno to stop short of `next`, or 0.
  std::function<int(const std::string& next)> approach = {};
  bool isPassive = false;  // triggers no automount
};

// Walks a path one name at a time. `route` is set even on failure. With each directory on the way
// watched before a name is looked up in it, whatever changes where the path leads makes an event.
Result<Located> locate(const std::string& path, const LocateOptions& options, Route& route);

}  // namespace hoststate::watch
