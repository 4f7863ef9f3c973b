#include "watch/scan/mount_points.h"

#include <algorithm>

#include "watch/model/paths.h"

namespace hoststate::watch {

bool MountPoints::Index::has(std::string_view point) const {
  std::lock_guard lock(mutex_);
  return mounts_.count(point) != 0;
}

bool MountPoints::Index::hasBelow(const std::string& directory) const {
  const std::string prefix = directory == "/" ? directory : directory + '/';
  std::lock_guard lock(mutex_);
  const auto next = mounts_.upper_bound(prefix);
  return next != mounts_.end() && isWithin(next->first, directory);
}

std::vector<std::string> MountPoints::refresh(bool mayHaveMoved) {
  std::vector<std::string> points;
  bool isAnyRemote = false;
  auto& mounts = index_->mounts_;
  const std::vector<host::MountChange> changes = feed_.read(mayHaveMoved);
  std::lock_guard lock(index_->mutex_);
  for (const auto& [before, after] : changes) {
    if (before) {
      auto listed = mounts.lower_bound(before->point);
      while (listed->second.key != before->key) ++listed;
      mounts.erase(listed);
      points.push_back(before->point);
    }
    if (after) points.push_back(mounts.emplace(after->point, *after)->first);
    isAnyRemote |= (before && before->isRemote) || (after && after->isRemote);
  }
  if (!isAnyRemote) return points;
  auto remote = std::make_shared<Points>();
  for (const auto& [point, mount] : mounts) {
    if (mount.isRemote) remote->insert(point);
  }
  remote_ = std::move(remote);
  return points;
}

std::string MountPoints::identityAt(std::string_view point) const {
  std::string identity;
  for (auto [each, end] = index_->mounts_.equal_range(point); each != end; ++each)
    identity += each->second.identity;
  return identity;
}

std::vector<std::string> MountPoints::below(const std::string& directory) const {
  std::vector<std::string> points;
  auto mount = index_->mounts_.lower_bound(directory + '/');
  for (; mount != index_->mounts_.end() && isWithin(mount->first, directory); ++mount) {
    points.push_back(mount->first);
  }
  return points;
}

std::string_view MountPoints::holding(std::string_view path) const {
  while (path.size() > 1 && !has(path)) path = parentPath(path);
  return path;
}

}  // namespace hoststate::watch
