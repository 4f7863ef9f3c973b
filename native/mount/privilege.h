#pragma once

namespace hoststate::mount {

// capget(2): whether this thread has CAP_SYS_ADMIN in its own user namespace.
bool hasSysAdmin();

// ioctl_ns(2): whether the mount namespace belongs to a user namespace above this thread's, where
// its capabilities count for nothing. False if that can't be told.
bool isInForeignMountNamespace();

}  // namespace hoststate::mount
