#pragma once

#include <sys/types.h>

#include "base/result.h"

namespace hoststate {

struct FileOwner {
  uid_t uid;
  gid_t gid;
};

// Whom this thread's new files belong to, and whose files it is taken to own.
FileOwner fileOwner();

// Changes that for this thread and those that it starts. It keeps its capabilities.
Status setFileOwner(FileOwner owner);

}  // namespace hoststate
