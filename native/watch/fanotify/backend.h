#pragma once

#include <memory>

#include "base/result.h"
#include "watch/scan/backend.h"

namespace hoststate::watch::fanotify {

// A back end of fanotify and `inotify`, which may be null. With `isPreferred`, inotify watches only
// the ways to roots and the filesystems that take no mark. Without, fanotify takes what is past
// inotify's limits, if it is allowed to.
Result<std::shared_ptr<Backend>> openBackend(std::shared_ptr<Backend> inotify, bool isPreferred);

}  // namespace hoststate::watch::fanotify
