#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "systemd/library.h"

namespace hoststate {

using Message = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;

// Builds the method call at the front of `packed`, and moves `packed` past it. A call is words that
// each end in NUL: destination, path, interface, member, signature, and then the arguments.
// An integer or boolean is decimal, a double is the integer that has its bits, `h` is an index into
// `fds`, and `ay` is one word of hex. Any other array starts with its count, and a variant with its
// signature.
Result<Message> unpackCall(const SdBus& sd, sd_bus* bus, std::string_view& packed,
                           const std::vector<Fd>& fds);

// Appends the body of `message` as a JSON array. A struct is an array. A dictionary is an object
// if its keys are text, and else a list of pairs.
// Returns false, with `json` as it was, for a body that can't be read.
//
// Without `fds`, a variant is its value, and the largest uint64, systemd's "unlimited", parses as
// Infinity. With `fds` nothing is lost: the signature comes first, a variant is [signature, value],
// a 64-bit integer is a string, `ay` is hex, and `h` is an fd that has been added to `fds`.
bool appendBody(const SdBus& sd, sd_bus_message* message, std::string& json, std::vector<Fd>* fds);

void appendQuoted(std::string_view text, std::string& json);
inline void appendQuoted(const char* text, std::string& json) {
  appendQuoted(std::string_view(text ? text : ""), json);
}

}  // namespace hoststate
