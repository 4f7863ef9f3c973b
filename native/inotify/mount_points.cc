#include "inotify/mount_points.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "inotify/node.h"

namespace hoststate::inotify {
namespace {

std::string_view takeUntil(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string unescape(std::string_view field) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      text +=
          static_cast<char>((field[i + 1] & 3) << 6 | (field[i + 2] & 7) << 3 | (field[i + 3] & 7));
      i += 3;
    } else {
      text += field[i];
    }
  }
  return text;
}

}  // namespace

MountPoints::MountPoints()
    : file_(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)), mounts_(read()) {}

bool MountPoints::pollChanged() const {
  pollfd request{fd(), POLLPRI, 0};
  return poll(&request, 1, 0) > 0;
}

MountPoints::Table MountPoints::read() const {
  std::string text;
  char chunk[8192];
  lseek(fd(), 0, SEEK_SET);
  for (ssize_t bytes; (bytes = ::read(fd(), chunk, sizeof chunk)) > 0;) text.append(chunk, bytes);

  Table table;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = takeUntil(rest, '\n');
    std::string_view fields = line;
    // The mount's id, its parent's, the device and the root within it.
    for (int i = 0; i < 4; ++i) takeUntil(fields, ' ');
    const std::string_view identity = line.substr(0, line.size() - fields.size());
    table[unescape(takeUntil(fields, ' '))] += identity;
  }
  return table;
}

std::vector<std::string> MountPoints::refresh() {
  Table before = std::exchange(mounts_, read());
  std::vector<std::string> changed;
  for (const auto& [point, identity] : mounts_) {
    const auto known = before.extract(point);
    if (!known || known.mapped() != identity) changed.push_back(point);
  }
  for (const auto& gone : before) changed.push_back(gone.first);
  return changed;
}

std::string MountPoints::identityAt(std::string_view point) const {
  const auto mount = mounts_.find(point);
  return mount == mounts_.end() ? std::string() : mount->second;
}

std::vector<std::string> MountPoints::below(const std::string& directory) const {
  std::vector<std::string> points;
  auto mount = mounts_.lower_bound(directory + '/');
  for (; mount != mounts_.end() && isWithin(mount->first, directory); ++mount) {
    points.push_back(mount->first);
  }
  return points;
}

std::string_view MountPoints::holding(std::string_view path) const {
  while (path.size() > 1 && !has(path)) path = parentPath(path);
  return path;
}

}  // namespace hoststate::inotify
