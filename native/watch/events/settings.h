#pragma once

#include <sys/inotify.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "watch/events/probe_budget.h"
#include "watch/inotify/add_watch.h"
#include "watch/scan/scope.h"

namespace hoststate::watch::events {

using namespace inotify;

// What JS decided for one watcher.
struct Settings : SharedSettings {
  uint32_t wanted = 0;  // the IN_* bits to report
  bool autoAdd = true;
  std::shared_ptr<ProbeBudget> probes = std::make_shared<ProbeBudget>();

  // The tree needs more events than it reports. IN_MODIFY tells which files still await a close.
  uint32_t kernelMask() const {
    return (wanted & IN_ALL_EVENTS) | kNameEvents | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF |
           (wanted & IN_CLOSE_WRITE ? IN_MODIFY : 0) | (scope.gitignore ? IN_CLOSE_WRITE : 0);
  }
};

}  // namespace hoststate::watch::events
