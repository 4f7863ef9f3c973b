#pragma once

#include <sys/inotify.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "watch/events/probe_budget.h"
#include "watch/inotify/add_watch.h"
#include "watch/model/clock.h"

namespace hoststate::watch::events {

using namespace inotify;

// What JS decided for one watcher.
struct Settings {
  uint32_t wanted = 0;  // the IN_* bits to report
  bool recursive = true;
  bool autoAdd = true;
  bool initial = false;
  bool allowMissing = false;
  bool filtered = false;  // JS is asked before a directory is entered
  bool passive = false;   // for a keeper: it triggers no automount, and misses no passing root
  std::shared_ptr<ProbeBudget> probes = std::make_shared<ProbeBudget>();
  std::vector<uid_t> trustedLinkOwners;
  std::chrono::milliseconds timeout{0};  // a call stuck for this long is reported

  // The tree needs more events than it reports. IN_MODIFY tells which files still await a close.
  uint32_t kernelMask() const {
    return (wanted & IN_ALL_EVENTS) | kNameEvents | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF |
           IN_EXCL_UNLINK | (wanted & IN_CLOSE_WRITE ? IN_MODIFY : 0);
  }
};

}  // namespace hoststate::watch::events
