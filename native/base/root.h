#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/credentials.h"
#include "base/fd.h"
#include "base/result.h"

namespace hoststate {

// Of a user namespace that is not ours.
struct IdMaps {
  // As uid_map and gid_map show them to this process.
  std::string users, groups;
  // Its root user, by our ids, to whom new files belong.
  std::optional<FileOwner> creator;
};

// A root directory in a mount namespace, where either is not the process's own.
struct Root {
  Fd mountNamespace;
  bool isInOwnNamespace = false;
  Fd directory;
  // The working directory of a thread that has entered, from which `ownPath` starts.
  Fd ownDirectory;
  // As such a thread sees it. Only for epoll, which consumes nothing.
  Fd mountinfo;
  std::optional<IdMaps> ids;
  // The threads that have been in it, and may not have ended.
  mutable std::mutex mutex;
  mutable std::vector<pid_t> threads;
};

// Null stands for the process's own.
using RootPtr = std::shared_ptr<const Root>;

// Moves this thread there for good, with the threads that it starts. After a failure the thread is
// neither here nor there, and must touch no path. Without a `directory` it is the namespace's root.
Status enterRoot(const RootPtr& root);

// Where this thread is. One that has entered a root must load no code: see CVE-2019-14271.
const RootPtr& currentRoot();

// For a new thread, which the kernel starts where its parent is.
void inheritRoot(RootPtr root);

// Whether this is the last reference, and the kernel has ended every thread that was in it.
bool isUnused(const RootPtr& root);

}  // namespace hoststate
