#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"

namespace hoststate::fs {

struct Account {
  std::string name;
  int64_t id;
};

// getpwnam(3) and its kin, which may ask a directory server. By id if `wanted.name` is empty.
Result<std::optional<Account>> findAccount(bool isGroup, const Account& wanted);

}  // namespace hoststate::fs
