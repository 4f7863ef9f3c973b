#pragma once

#include <functional>

#include "base/result.h"

namespace hoststate {

// Starts a thread that nobody joins, so a syscall that never returns can't block an exit.
// All signals are blocked in it. `body` must own whatever it uses. `name` has at most 15 bytes.
Status startAbandonableThread(const char* name, std::function<void()> body);

}  // namespace hoststate
