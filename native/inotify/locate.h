#pragma once

#include "inotify/survey.h"

namespace hoststate::inotify {

struct Located {
  Fd inode;  // O_PATH
  mode_t mode;
};

// Walks to a root one name at a time, and follows only symlinks whose owner is trusted.
// With `anchor`, each directory on the way is watched before a name is looked up in it, so that
// whatever later changes where the path leads makes an event. `route` is set even on failure.
Result<Located> locate(Survey& survey, const Task& task, bool anchor, Route& route);

}  // namespace hoststate::inotify
