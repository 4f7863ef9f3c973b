#include "host/mount_feed.h"

#include <sys/epoll.h>

#include <algorithm>

namespace hoststate::host {

MountFeed::MountFeed(TableSettings settings) : table_(std::move(settings), currentRoot()) {
  if (wakeups_.open()) epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
  wakeOn(wakeups_.fd());
}

// By edge, as mountinfo is always readable.
void MountFeed::wakeOn(int fd) {
  epoll_event wanted{};
  wanted.events = EPOLLIN | EPOLLET;
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &wanted);
}

MountPoint MountFeed::parse(uint64_t key, std::string_view line) const {
  const std::string_view point = fieldOf(line, 4);
  const std::string type(fieldOf(line.substr(line.find(" - ") + 1), 1));
  const auto& remote = table_.settings().remoteTypes;
  return {key, unescapeField(point), std::string(line.data(), point.data()), type,
          std::count(remote.begin(), remote.end(), type.substr(0, type.find('.'))) != 0};
}

std::vector<MountChange> MountFeed::read(bool rescan) {
  epoll_event wakeups[2];
  epoll_wait(epoll_.get(), wakeups, 2, 0);
  // After a failure the work stays pending, and the next call tries again.
  if (table_.sync({}, rescan) & MountTable::kNeedsUpdate) (void)table_.update(rescan);
  if (!hasEvents_ && table_.eventsFd() >= 0) {
    hasEvents_ = true;
    wakeOn(table_.eventsFd());
  }

  std::vector<MountChange> changes;
  const std::string text = table_.take(SIZE_MAX);
  for (const std::string_view line : splitLines(text)) {
    const uint64_t key = std::strtoull(line.data(), nullptr, 10);
    MountChange change;
    if (auto known = known_.extract(key)) change.before = std::move(known.mapped());
    if (const size_t space = line.find(' '); space != line.npos) {
      change.after = known_[key] = parse(key, line.substr(space + 1));
    }
    const auto& [before, after] = change;
    const bool isSame = before && after
                            ? before->point == after->point && before->identity == after->identity
                            : !before && !after;
    if (!isSame) changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace hoststate::host
