#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace hoststate::mount {

struct Scratch {
  std::string fstype, data;
  std::optional<std::string> remountData;
  // The type of filesystem that holds the empty directories l1, l2, u and w, which data may name.
  std::string workspaceType;
  // Without data it can't be mounted, so its superblock is taken to be its own.
  bool needsData;
};

// Mounts a filesystem that has no device where nobody can see it, remounts it if `remountData` is
// given, and returns its line of mountinfo.
// ENOTSUP for a type whose mounts share a superblock, since options would reach the live one.
Result<std::string> showScratchMount(const Scratch& scratch);

}  // namespace hoststate::mount
