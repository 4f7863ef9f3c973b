#pragma once

#include "watch/events/scan_job.h"
#include "watch/scan/directory.h"

namespace hoststate::watch::events {

// Lists `top`, which is open as `directory` and watched as `wd`, then watches and lists all below.
// Past the watch limit it goes on listing, so that the error can say how many watches are needed.
void scanTree(ScanJob& job, const Task& task, Node& top, Fd directory, int wd);

// `Entry::kWritten` and `kTouched`, as far as the stamps of `name` tell.
uint8_t changeFlags(const Fd& directory, const char* name, Stamp since);

}  // namespace hoststate::watch::events
