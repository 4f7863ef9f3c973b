#include "watch/inotify/ancestors.h"

#include <cstring>

#include "base/fanotify.h"

namespace hoststate::watch::inotify {
namespace {

// The oldest headers that we build with lack these.
constexpr unsigned kReportFileIds = 0x200;
constexpr unsigned kDelete = 0x200;
constexpr unsigned kMoveSelf = 0x800;

}  // namespace

bool Ancestors::mark(const Fd& directory, bool hearsRemovals) {
  std::call_once(opened_, [this] {
    if (Result<Fd> group = openFanotify(kReportFileIds)) fd_ = std::move(*group);
    number_ = fd_.get();
  });
  return fd_ && fanotify_mark(fd_.get(), FAN_MARK_ADD,
                              kMoveSelf | (hearsRemovals ? kDelete : 0) | FAN_ONDIR,
                              directory.get(), ".") == 0;
}

bool Ancestors::takeMoved() {
  char events[4096];
  bool hasMoved = false;
  for (ssize_t bytes; fd() >= 0 && (bytes = read(fd(), events, sizeof events)) > 0;) {
    fanotify_event_metadata event;
    for (ssize_t offset = 0; offset < bytes; offset += event.event_len) {
      std::memcpy(&event, events + offset, sizeof event);
      hasMoved |= event.mask != kDelete;  // not just a file
    }
  }
  return hasMoved;
}

}  // namespace hoststate::watch::inotify
