#pragma once

#include <map>
#include <string>

#include "mount/loop.h"

namespace hoststate::mount {

// What libblkid finds on a device or in an image: TYPE, UUID, LABEL, PART_ENTRY_UUID and the like.
// The library is loaded on first use; without it this fails with ELIBACC.
Result<std::map<std::string, std::string>> identify(const Image& volume);

}  // namespace hoststate::mount
