#pragma once

#include <string>

namespace hoststate {

// The C library's name for an errno. libuv lacks several, ESTALE among them.
std::string errnoName(int code);

}  // namespace hoststate
