#pragma once

#include <cstdint>

namespace hoststate::fs {

// What a call of several syscalls has changed so far, for the report if it then fails.
struct Progress {
  bool owner = false;
  bool mode = false;
  bool contents = false;
  // How many it has created, changed or removed.
  uint64_t entries = 0;

  bool any() const { return owner || mode || contents || entries > 0; }
};

}  // namespace hoststate::fs
