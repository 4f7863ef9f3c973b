#pragma once

#include <atomic>
#include <mutex>

#include "base/fd.h"

namespace hoststate::watch::inotify {

// Hears of the renaming of a directory above a root. It uses fanotify, which since Linux 5.13 needs
// no privilege for this, so that a tree takes exactly one inotify watch a directory.
class Ancestors {
 public:
  // For a scan's thread. Returns false where the kernel or the filesystem can't.
  // With `hearsRemovals`, removing a directory in it counts too.
  bool mark(const Fd& directory, bool hearsRemovals);

  // -1 until there is a mark.
  int fd() const { return number_; }
  bool takeMoved();

 private:
  std::once_flag opened_;
  Fd fd_;
  std::atomic<int> number_{-1};
};

}  // namespace hoststate::watch::inotify
