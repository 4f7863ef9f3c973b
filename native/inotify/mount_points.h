#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace hoststate::inotify {

// Where things are mounted. inotify says nothing of a new mount, and little of an unmount.
// Without /proc it stays empty.
class MountPoints {
 public:
  MountPoints();

  // Gives POLLPRI, once, after a change.
  int fd() const { return file_.get(); }
  bool pollChanged() const;
  // Reads the table again, and returns the points at which something came or went.
  std::vector<std::string> refresh();

  bool has(std::string_view point) const { return mounts_.count(point) != 0; }
  // Changes whenever something else comes to be mounted at `point`.
  std::string identityAt(std::string_view point) const;
  std::vector<std::string> below(const std::string& directory) const;
  // The point of the mount that `path` is on, going by its text alone.
  std::string_view holding(std::string_view path) const;

 private:
  using Table = std::map<std::string, std::string, std::less<>>;  // point -> what is stacked there
  Table read() const;

  Fd file_;
  Table mounts_;
};

}  // namespace hoststate::inotify
