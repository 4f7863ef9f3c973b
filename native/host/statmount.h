#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

// listmount(2) and statmount(2). They name a mount by an id that is never used again.
namespace hoststate::host {

// No id of mountinfo is as large as this, and no unique id is smaller.
constexpr uint64_t kFirstUniqueId = uint64_t{1} << 31;

// Whether they can be called, and tell all that mountinfo does: Linux 6.13.
bool hasStatmount();

// In the order of mountinfo.
Result<std::vector<uint64_t>> listMounts();

// Whether there are more than `count`, at a cost that follows `count`. False without listmount.
bool hasManyMounts(size_t count);

// Its line of mountinfo, or nothing if it is gone or not visible. statmount does not tell `mand`.
Result<std::optional<std::string>> describeMount(uint64_t uniqueId, bool hasMand);

// The id that mountinfo gives it, or nothing if it is gone.
Result<std::optional<int64_t>> reusableIdOf(uint64_t uniqueId);

}  // namespace hoststate::host
