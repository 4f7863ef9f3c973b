#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "watch/inotify/add_watch.h"
#include "watch/model/clock.h"

namespace hoststate::watch::inotify {

// `name` is valid until the buffer is next filled.
struct Event {
  int wd;
  uint32_t mask;
  std::string_view name;

  bool isDirectory() const { return (mask & IN_ISDIR) != 0; }
};

// One event, or both halves of a move.
struct PairedEvent {
  Event event;
  std::optional<Event> movedTo;
};

// Events that were read from the kernel and are not yet applied to the tree.
class EventBuffer {
 public:
  explicit EventBuffer(int fd);

  // Reads until the kernel's queue is empty or this is full, and returns how many events came.
  // While we scan, reads of directories are taken to be our own and dropped.
  size_t fill(bool isScanning);
  // Whether the last `fill` left nothing in the kernel.
  bool isCurrent() const { return isCurrent_; }
  bool empty() const { return head_ == bytes_.size(); }

  // Nothing when empty, or while the first event is half a move whose other half may yet come.
  std::optional<PairedEvent> next();
  // When `next` stops waiting for that half.
  Time waitsUntil() const { return waitsUntil_; }

  // Positions in the stream of all events.
  uint64_t readUpTo() const { return base_ + bytes_.size(); }
  uint64_t takenUpTo() const { return base_ + head_; }

  // For an overflow: no file whose event was lost has a stamp older than this.
  Stamp lossBegan() const;

 private:
  struct Moment {
    Stamp wall;
    Stamp monotonic;
    static Moment now();
  };
  struct Move {
    Time seenAt;
    uint64_t arrivalAt = 0;
  };

  size_t keep(const char* chunk, size_t bytes, bool isScanning);
  void discardTaken();
  inotify_event* at(uint64_t position);

  const int fd_;
  std::vector<char> chunk_;
  std::vector<char> bytes_;
  size_t head_ = 0;
  uint64_t base_ = 0;
  std::unordered_map<uint32_t, Move> moves_;  // by cookie
  bool isCurrent_ = true;
  Time emptiedAt_;
  Time waitsUntil_ = kNever;
  Moment completeAt_;
  Moment lossAt_;
  uint64_t lastOverflowEnd_ = 0;
};

}  // namespace hoststate::watch::inotify
