#pragma once

#include "base/root.h"

namespace hoststate::host {

// Gives `root` the id maps of a process, by its folder of /proc, unless its ids are ours.
Status readIdMaps(const Fd& process, Root& root);

// The same for the user namespace that owns the root's mount namespace. With no process left in
// that, its maps can't be read, and no id is mapped.
Status readIdMapsOfOwner(Root& root);

}  // namespace hoststate::host
