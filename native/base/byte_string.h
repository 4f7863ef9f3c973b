#pragma once

#include <string>
#include <string_view>

namespace hoststate {

// Paths are bytes and JS strings are UTF-16. A byte that is not part of valid UTF-8 travels as the
// lone surrogate U+DC00 + byte, so every name round-trips. src/bytes.ts is the same in JS.
std::u16string decodeBytes(std::string_view bytes);
std::string encodeBytes(std::u16string_view text);

bool isAscii(std::string_view bytes);

}  // namespace hoststate
