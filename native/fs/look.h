#pragma once

#include <optional>
#include <string>

#include "fs/entry.h"

namespace hoststate::fs {

struct LookRequest {
  bool noFollow;
  bool askFilesystem;
  bool askLeftover;
  // Otherwise a missing path is ENOENT.
  bool mayBeMissing;
  // What a file is expected to hold.
  std::optional<std::string> contents;
};

struct Look {
  std::optional<Inspection> found;
  // Or else the first component that does not exist.
  std::string missing;
  bool hasLeftover = false;
  // Given only for a file of the expected size that could be read.
  std::optional<bool> holds;
};

// All that a state asks of a path, in one call.
Result<Look> lookAt(const std::string& path, const LookRequest& request);

}  // namespace hoststate::fs
