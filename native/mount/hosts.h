#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate::mount {

struct HostLookup {
  // Numeric, in the order in which they should be tried.
  std::vector<std::string> addresses;
  // Without addresses: the C library's reason, and whether asking again may help.
  std::string reason;
  bool isTemporary = false;
};

// getaddrinfo(3). It may wait for a name server.
Result<HostLookup> lookUpHost(const std::string& name);

}  // namespace hoststate::mount
