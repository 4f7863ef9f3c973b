#pragma once

#include <optional>

#include "host/mount_table.h"

namespace hoststate::host {

struct MountPoint {
  uint64_t key;
  // `identity` is the mount's id, its parent's, the device and the root within it.
  std::string point, identity, type;
  bool isRemote;
};

// A mount that came has no `before`, and one that went has no `after`.
struct MountChange {
  std::optional<MountPoint> before, after;
};

// The mounts that come, go or move, for a thread that waits for them itself. Make it on that
// thread, whose root it follows. It asks no filesystem, and without /proc it stays empty.
class MountFeed {
 public:
  explicit MountFeed(TableSettings settings);

  // Readable when `read` may have something.
  int fd() const { return epoll_.get(); }
  // The first call gives every mount. Only `rescan` shows that a directory above one was renamed.
  std::vector<MountChange> read(bool rescan = false);

 private:
  void wakeOn(int fd);
  MountPoint parse(uint64_t key, std::string_view line) const;

  MountTable table_;
  // Its own, since a poll takes the announcement away from any other.
  Mountinfo wakeups_;
  Fd epoll_;
  bool hasEvents_ = false;
  std::unordered_map<uint64_t, MountPoint> known_;
};

}  // namespace hoststate::host
