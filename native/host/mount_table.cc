#include "host/mount_table.h"

#include <poll.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <thread>

#include "base/thread.h"
#include "host/mount_events.h"
#include "host/statmount.h"

namespace hoststate::host {
namespace {

// So many mounts take the JS thread less than a millisecond.
constexpr size_t kFewMounts = 128;
// Events are turned on once rescans have cost what closing them will, so a short run pays neither.
constexpr uint64_t kLinesWorthEvents = 4000;

bool showsMand(const std::string& line) {
  const size_t at = line.find(",mand", line.rfind(' '));
  return at != line.npos && (at + 5 == line.size() || line[at + 5] == ',');
}

}  // namespace

void MountTable::pollKernel() {
  pollfd fds[] = {{announcements_.fd(), POLLPRI, 0}, {events_.get(), POLLIN, 0}};
  if (retryInterrupted([&] { return poll(fds, 2, 0); }) == 0) return;
  isAnnounced_ = true;
  isExplained_ = fds[1].revents != 0;
  if (!events_ || (fds[1].revents != 0 && !readMountEvents(events_, pending_))) ++rescansAsked_;
}

void MountTable::openEvents() {
  if (std::exchange(hasTriedEvents_, true) || settings_.best != Source::kEvents) return;
  if (isOpen_ ? hasStatmount_ : hasStatmount()) events_ = openMountEvents(root_);
  // What came before them is not among them.
  if (events_) ++rescansAsked_;
}

int MountTable::addMonitor() {
  std::lock_guard lock(mutex_);
  ++monitors_;
  openEvents();
  return events_.get();
}

void MountTable::removeMonitor() {
  std::lock_guard lock(mutex_);
  if (--monitors_ > 0 || lines_.size() > kLinesWorthEvents / 2) return;
  hasTriedEvents_ = false;
  linesRescanned_ = 0;
  if (!events_) return;
  ++rescansAsked_;
  // The thread only lets go of the fd, which is too slow for this one.
  (void)startAbandonableThread(
      "hoststate-close", [events = std::make_shared<Fd>(std::move(events_))] { events->reset(); });
}

Status MountTable::refresh(uint64_t key) {
  const auto known = lines_.find(key);
  const bool isKnown = known != lines_.end();
  Result<std::optional<std::string>> line =
      describeMount(key, isKnown && showsMand(known->second.text));
  if (!line) return line.failure();
  if (*line ? isKnown && known->second.text == **line : !isKnown) return Done{};
  changed_.push_back(key);
  ++refreshedChanges_;
  if (!*line) {
    lines_.erase(known);
    return Done{};
  }
  // It was moved, or a directory above it renamed. No event names the others that went along.
  if (isKnown && fieldOf(known->second.text, 4) != fieldOf(**line, 4)) ++rescansAsked_;
  lines_[key].text = std::move(**line);
  return Done{};
}

// Some of them, so that the lock is never held for long.
Status MountTable::refreshPending() {
  const size_t count = std::min(pending_.size(), kFewMounts);
  for (size_t index = 0; index < count; ++index) {
    if (Status refreshed = refresh(pending_[index]); !refreshed) return refreshed;
  }
  pending_.erase(pending_.begin(), pending_.begin() + count);
  return Done{};
}

Status MountTable::rescan(std::unique_lock<std::mutex>& lock) {
  if (!isOpen_) {
    if (Status opened = announcements_.open(); !opened) return opened;
    hasStatmount_ = settings_.best != Source::kMountinfo && hasStatmount();
    isOpen_ = true;
  }
  if (linesRescanned_ > kLinesWorthEvents) openEvents();
  pollKernel();
  const uint64_t asked = rescansAsked_, changesBefore = refreshedChanges_;
  const bool byUniqueId = hasStatmount_;

  // mountinfo is the quickest way to all mounts, and listmount gives their ids in the same order.
  lock.unlock();
  const Result<std::string> text = reader_.read();
  Result<std::vector<uint64_t>> keys = byUniqueId ? listMounts() : std::vector<uint64_t>();
  const bool wasQuiet = !reader_.changed();
  const auto found = splitLines(text ? std::string_view(*text) : "");
  lock.lock();
  if (!text) return text.failure();
  if (!keys) return keys.failure();
  if (!byUniqueId) {
    for (const auto line : found) keys->push_back(std::strtoull(line.data(), nullptr, 10));
  }

  // Otherwise the reading only says which mounts to ask about.
  const bool isUsable = !byUniqueId || (wasQuiet && keys->size() == found.size() &&
                                        changesBefore == refreshedChanges_);
  const size_t firstAdded = changed_.size();
  ++rescans_;
  for (size_t index = 0; index < keys->size(); ++index) {
    const uint64_t key = (*keys)[index];
    const auto known = isUsable ? lines_.try_emplace(key).first : lines_.find(key);
    if (known != lines_.end()) {
      known->second.seenInRescan = rescans_;
      if (index < found.size() && known->second.text == found[index]) continue;
    }
    if (isUsable) {
      known->second.text = found[index];
      changed_.push_back(key);
    } else {
      pending_.push_back(key);
    }
  }
  std::vector<uint64_t> missing;
  for (const auto& [key, line] : lines_) {
    if (line.seenInRescan != rescans_) missing.push_back(key);
  }
  std::sort(missing.begin(), missing.end());
  if (isUsable) {
    for (const uint64_t key : missing) lines_.erase(key);
    changed_.insert(changed_.begin() + firstAdded, missing.begin(), missing.end());
  } else {
    pending_.insert(pending_.begin(), missing.begin(), missing.end());
  }
  linesRescanned_ += found.size();
  rescansDone_ = asked;
  return Done{};
}

int MountTable::sync(const std::vector<uint64_t>& keys, bool wantsRescan) {
  std::unique_lock lock(mutex_);
  if (!isOpen_) return kNeedsUpdate;
  pollKernel();
  if (hasStatmount_) pending_.insert(pending_.end(), keys.begin(), keys.end());
  // A failure leaves the work pending, and `update` then reports it.
  if (!root_ && pending_.size() <= kFewMounts) (void)refreshPending();

  int flags = (hasStatmount_ ? kHasStatmount : 0);
  if (wantsRescan || rescansAsked_ != rescansDone_) {
    const std::unique_lock reading(readerMutex_, std::try_to_lock);
    const bool isQuick = !root_ && hasStatmount_ && lines_.size() <= kFewMounts &&
                         pending_.empty() && !hasManyMounts(kFewMounts);
    flags |= isQuick && reading && rescan(lock) && refreshPending() ? kRescanned : kNeedsUpdate;
  }
  if (!pending_.empty()) flags |= kNeedsUpdate;
  if (!changed_.empty()) flags |= kHasChanges;
  if (events_) flags |= kHasEvents;
  if (isExplained_) flags |= kExplained;
  return flags | (std::exchange(isAnnounced_, false) ? kAnnounced : 0);
}

Status MountTable::update(bool wantsRescan) {
  const std::lock_guard reading(readerMutex_);
  std::unique_lock lock(mutex_);
  // The first reading of a large table is made with events already on.
  if (!isOpen_ && settings_.best == Source::kEvents && hasManyMounts(kLinesWorthEvents / 2))
    openEvents();
  for (int round = 0; round < 2; ++round) {
    if (std::exchange(wantsRescan, false) || rescansAsked_ != rescansDone_) {
      if (Status rescanned = rescan(lock); !rescanned) return rescanned;
    }
    const uint64_t asked = rescansAsked_;
    for (size_t turns = pending_.size() / kFewMounts + 1; turns > 0; --turns) {
      if (Status refreshed = refreshPending(); !refreshed) return refreshed;
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    }
    if (asked == rescansAsked_) break;
  }
  return Done{};
}

std::string MountTable::take(size_t count) {
  std::lock_guard lock(mutex_);
  std::string text;
  for (; count > 0 && !changed_.empty(); --count, changed_.pop_front()) {
    text += std::to_string(changed_.front());
    if (const auto line = lines_.find(changed_.front()); line != lines_.end()) {
      (text += ' ') += line->second.text;
    }
    text += '\n';
  }
  return text;
}

}  // namespace hoststate::host
