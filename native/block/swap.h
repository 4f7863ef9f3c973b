#pragma once

#include <optional>
#include <string>

#include "fs/entry.h"

namespace hoststate::block {

// swapon(2) with these flags, or without any swapoff(2), of the file or device that was seen.
// Where the area's header is why swapon fails, the failure's detail says so.
Status switchSwap(const std::string& path, const fs::Seen& seen, std::optional<int> flags);

// Gives an area that is marked as holding a hibernation image its swap signature back.
Status clearHibernationMark(const std::string& path, const fs::Seen& seen);

}  // namespace hoststate::block
