#pragma once

#include <string>

#include "base/result.h"

namespace hoststate::packages {

// Gives its file name, or fails with ELIBACC. It must come before a reading in another root.
Result<std::string> loadLibrpm();

// Each package of the database in `directory`, as `rpm --queryformat` prints it. librpm expands
// macros in the path, so it must have no `%`. EIO has librpm's complaint as its detail.
Result<std::string> queryRpm(const std::string& directory, const std::string& format);

}  // namespace hoststate::packages
