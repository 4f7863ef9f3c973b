#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/root.h"
#include "host/mountinfo.h"

namespace hoststate::host {

struct TableSettings {
  // The most that the kernel is asked for, where it has it.
  enum class Source { kMountinfo, kStatmount, kEvents } best;
  // The types of filesystem that may hang, without a subtype.
  std::vector<std::string> remoteTypes;
};

// The lines of mountinfo, kept up by difference. JS is handed only those that changed, each under
// a key: the mount's unique id, or without statmount(2) the id in its line.
class MountTable {
 public:
  using Source = TableSettings::Source;
  // What `sync` found; src/binding/mount-table.ts has the same.
  enum Flag {
    kHasChanges = 1,   // to `take`
    kNeedsUpdate = 2,  // too much for the JS thread
    kAnnounced = 4,    // something was mounted, unmounted or remounted since the last call
    kRescanned = 8,
    kHasStatmount = 16,
    kHasEvents = 32,
    kExplained = 64,  // the latest announcement came with a mount event, so it needs no remount
  };

  MountTable(TableSettings settings, RootPtr root)
      : settings_(std::move(settings)), root_(std::move(root)) {}

  const TableSettings& settings() const { return settings_; }
  // -1 while mount events are off. Only for a table that one thread uses.
  int eventsFd() const { return events_.get(); }

  // On the JS thread, and quick. Takes in what the kernel has announced, and asks it about `keys`.
  // Only a thread inside can ask about another root, so there that is left to `update`.
  int sync(const std::vector<uint64_t>& keys, bool wantsRescan);
  // On another thread. Does what `sync` left, and with `wantsRescan` reads all of mountinfo.
  Status update(bool wantsRescan);
  // Up to `count` changes, one a line: the key and, unless the mount is gone, a space and its line.
  std::string take(size_t count);
  // For a monitor: turns mount events on, and gives their fd, or -1.
  int addMonitor();
  // After the last one they are turned off again, unless the table is large.
  void removeMonitor();

 private:
  struct Line {
    std::string text;
    uint64_t seenInRescan = 0;
  };

  void pollKernel();
  void openEvents();
  Status rescan(std::unique_lock<std::mutex>& lock);
  Status refresh(uint64_t key);
  Status refreshPending();

  const TableSettings settings_;
  const RootPtr root_;
  // Held for a whole rescan, and taken before `mutex_`, which is let go while the kernel is read.
  std::mutex readerMutex_;
  Mountinfo reader_;

  std::mutex mutex_;
  Mountinfo announcements_;
  Fd events_;
  bool isOpen_ = false, hasStatmount_ = false, hasTriedEvents_ = false, isAnnounced_ = false;
  bool isExplained_ = false;
  std::unordered_map<uint64_t, Line> lines_;
  std::deque<uint64_t> changed_;
  std::vector<uint64_t> pending_;
  size_t monitors_ = 0;
  // A rescan is due while these differ.
  uint64_t rescansAsked_ = 1, rescansDone_ = 0;
  uint64_t rescans_ = 0, linesRescanned_ = 0, refreshedChanges_ = 0;
};

}  // namespace hoststate::host
