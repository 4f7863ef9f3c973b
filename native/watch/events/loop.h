#pragma once

#include "watch/events/settings.h"
#include "watch/watcher.h"

namespace hoststate::watch::events {

// The loop that reports inotify's own events, with an instance of its own.
Result<Watcher::MakeLoop> prepareLoop(Settings settings);

}  // namespace hoststate::watch::events
