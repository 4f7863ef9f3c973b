#include "watch/inotify/event_buffer.h"

#include <time.h>
#include <unistd.h>

#include <algorithm>

namespace hoststate::watch::inotify {
namespace {

constexpr size_t kChunkBytes = 64 << 10;
constexpr size_t kLargestEventBytes = 4096 + sizeof(inotify_event);
constexpr size_t kMostBytes = 16 << 20;
// The kernel queues the halves of a move one after the other, but may be preempted in between.
constexpr auto kPairingTime = std::chrono::milliseconds(10);

Event toEvent(const inotify_event& raw) {
  return {raw.wd, raw.mask, raw.len > 0 ? std::string_view(raw.name) : std::string_view()};
}

}  // namespace

EventBuffer::Moment EventBuffer::Moment::now() {
  return {readClock(), readClock(CLOCK_MONOTONIC_COARSE)};
}

EventBuffer::EventBuffer(int fd)
    : fd_(fd), chunk_(kChunkBytes), completeAt_(Moment::now()), lossAt_(completeAt_) {}

size_t EventBuffer::fill(bool isScanning) {
  discardTaken();
  size_t count = 0;
  for (isCurrent_ = false; !isCurrent_ && bytes_.size() - head_ < kMostBytes;) {
    const Moment moment = Moment::now();
    const Time time = Clock::now();
    const size_t bytes = std::max<ssize_t>(::read(fd_, chunk_.data(), kChunkBytes), 0);
    count += keep(chunk_.data(), bytes, isScanning);
    isCurrent_ = bytes + kLargestEventBytes <= kChunkBytes;
    if (isCurrent_) {
      completeAt_ = moment;
      emptiedAt_ = time;
    }
  }
  return count;
}

size_t EventBuffer::keep(const char* chunk, size_t bytes, bool isScanning) {
  size_t count = 0;
  for (const char* end = chunk + bytes; chunk < end;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(chunk);
    const char* start = chunk;
    chunk += sizeof event + event.len;
    if (isScanning && (event.mask & IN_ISDIR) && (event.mask & kReadEvents)) continue;
    if (event.mask & IN_MOVED_FROM) {
      moves_[event.cookie] = {Clock::now()};
    } else if (event.mask & IN_MOVED_TO) {
      const auto move = moves_.find(event.cookie);
      if (move != moves_.end()) move->second.arrivalAt = readUpTo();
    } else if (event.mask & IN_Q_OVERFLOW) {
      if (lastOverflowEnd_ <= takenUpTo()) lossAt_ = completeAt_;
      lastOverflowEnd_ = readUpTo() + sizeof event;
    }
    bytes_.insert(bytes_.end(), start, chunk);
    ++count;
  }
  return count;
}

void EventBuffer::discardTaken() {
  if (head_ < bytes_.size() - head_) return;
  bytes_.erase(bytes_.begin(), bytes_.begin() + head_);
  base_ += head_;
  head_ = 0;
  if (bytes_.empty() && bytes_.capacity() > 4 * kChunkBytes) bytes_.shrink_to_fit();
}

inotify_event* EventBuffer::at(uint64_t position) {
  return reinterpret_cast<inotify_event*>(&bytes_[position - base_]);
}

std::optional<PairedEvent> EventBuffer::next() {
  waitsUntil_ = kNever;
  while (!empty()) {
    const inotify_event& raw = *at(takenUpTo());
    PairedEvent change{toEvent(raw), {}};
    const auto move = raw.mask & IN_MOVED_FROM ? moves_.find(raw.cookie) : moves_.end();
    if (move != moves_.end()) {
      if (move->second.arrivalAt != 0) {
        // Both directories are locked during a rename, so no other name changed in between.
        inotify_event& arrival = *at(move->second.arrivalAt);
        change.movedTo = toEvent(arrival);
        arrival.mask = 0;
      } else if (isCurrent_ && emptiedAt_ < move->second.seenAt + kPairingTime) {
        waitsUntil_ = move->second.seenAt + kPairingTime;
        return std::nullopt;
      }
      moves_.erase(move);
    }
    head_ += sizeof raw + raw.len;
    if (raw.mask != 0) return change;
  }
  return std::nullopt;
}

Stamp EventBuffer::lossBegan() const {
  // The second term is the earlier one if the wall clock was set back meanwhile.
  const Moment now = Moment::now();
  return std::min(lossAt_.wall, now.wall - (now.monotonic - lossAt_.monotonic));
}

}  // namespace hoststate::watch::inotify
