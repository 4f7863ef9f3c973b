#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "mount/process.h"

namespace hoststate::mount {

// Texts are escaped as in mountinfo.
struct MountFilter {
  std::string except;  // the namespace to leave out
  std::vector<std::string> devices;
  std::vector<std::string> sources;
  std::vector<std::string> types;
  // Also what is mounted on those of a device or source, but of like mounts in several namespaces
  // only some. It then reads the mounts of processes whose namespace we may not ask for, too, which
  // may be our own.
  bool withChildren;
};

// Lines of a process's mountinfo. Their paths start from its `root`.
struct ForeignMounts {
  Process process;
  std::string root;
  std::string lines;
};

// The mounts of these devices or sources, in the mount namespaces that have a process we can see.
Result<std::vector<ForeignMounts>> findForeignMounts(const MountFilter& filter, Share share);

}  // namespace hoststate::mount
