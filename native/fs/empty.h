#pragma once

#include <string>

#include "fs/entry.h"

namespace hoststate::fs {

// Fails as the removal of this entry, and of all below it, would or should: with `beingWritten`, or
// with EPERM for what chattr(1) protects. It enters no mount, and gives the number of entries
// below.
Result<uint64_t> checkRemovable(const std::string& path, bool mindsWriters);

// Removes all that the directory holds. It follows no symlink, fails with EBUSY at a mount, and
// stops as raced in a directory that has been moved away.
Status emptyDirectory(const std::string& path, const Seen& seen, Progress& progress);

}  // namespace hoststate::fs
