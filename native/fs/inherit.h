#pragma once

#include <string>

#include "fs/entry.h"

// What a new file takes from the one that it replaces, or from its source.
namespace hoststate::fs {

// ACLs and the SELinux label are among them. What describes the old contents is left behind.
Status copyExtendedAttributes(const Fd& from, const Fd& to, const std::string& path);

// The flags of chattr(1). `to` must still be empty, or btrfs ignores some.
Status copyFlags(const Fd& from, const Fd& to, const std::string& path);

// The wanted mode, or else the old one.
int64_t modeAfter(const Attributes& wanted, const struct stat& old);

// The mode to create a copy of `source` with in `directory`, before the umask.
mode_t modeOfCopy(const Attributes& source, const Attributes& wanted, const Fd& directory);

}  // namespace hoststate::fs
