#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace hoststate::block {

// The id of the subvolume that a mount gets if it names none. It takes CAP_SYS_ADMIN.
Result<uint64_t> defaultSubvolume(const std::string& path, int64_t mountId);

}  // namespace hoststate::block
