#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::host {

std::vector<std::string_view> splitLines(std::string_view text);
// Counted from 0, and still escaped.
std::string_view fieldOf(std::string_view line, int index);
std::string unescapeField(std::string_view field);

// The mountinfo of the thread that opens it, kept open so that poll(2) can say whether it changed.
// Reading it asks no filesystem, so a dead mount can't block it.
class Mountinfo {
 public:
  Status open();
  int fd() const { return fd_.get(); }
  // Whether a mount was made, removed or remounted since the last call or read.
  bool changed();
  Result<std::string> read();

 private:
  Fd fd_;
};

}  // namespace hoststate::host
