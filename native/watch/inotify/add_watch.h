#pragma once

#include <sys/inotify.h>

#include <cstdint>

#include "base/fd.h"

namespace hoststate::watch::inotify {

constexpr uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
constexpr uint32_t kReadEvents = IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE;

// Watches the very inode that is open. Returns a wd, or minus the errno.
int addWatch(const Fd& instance, const Fd& inode, uint32_t mask, bool isDirectory);
// A thread that watched a directory must call this when it is done, or it would keep a mount busy.
void leaveDirectory();

}  // namespace hoststate::watch::inotify
