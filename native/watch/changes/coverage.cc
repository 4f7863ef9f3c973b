#include "watch/changes/coverage.h"

#include <algorithm>

namespace hoststate::watch {

void Coverage::bind(Directory& directory, bool needsWatch) {
  const ScanInfo& info = *ScanInfo::of(directory);
  if (info.watch >= 0) users_[info.watch].directories.push_back(&directory);
  if (needsWatch && (info.watch < 0 || info.error != 0)) unwatched_.insert(&directory);
}

void Coverage::unbind(Directory& directory) {
  const ScanInfo* info = ScanInfo::of(directory);
  if (!info) return;
  unwatched_.erase(&directory);
  if (info->watch < 0) return;
  std::vector<Directory*>& directories = users_[info->watch].directories;
  directories.erase(std::find(directories.begin(), directories.end(), &directory));
  maybeUnused_.push_back(info->watch);
}

void Coverage::setRoute(const Place& place, WatchedRoute watched) {
  dropRoute(place);
  for (const Step& step : watched.route.steps) {
    if (step.watch < 0) {
      unwatchedRoutes_.insert(place);
      continue;
    }
    std::unique_ptr<Anchors>& anchors = users_[step.watch].anchors;
    if (!anchors) anchors = std::make_unique<Anchors>();
    anchors->emplace(step.name(), place);
  }
  routes_.emplace(place, std::move(watched));
}

void Coverage::unanchor(const Place& place, const WatchedRoute& watched) {
  unwatchedRoutes_.erase(place);
  for (const Step& step : watched.route.steps) {
    if (step.watch < 0) continue;
    users_[step.watch].anchors->erase({std::string(step.name()), place});
    maybeUnused_.push_back(step.watch);
  }
}

void Coverage::dropRoute(const Place& place) {
  if (const auto watched = routes_.extract(place)) unanchor(place, watched.mapped());
}

void Coverage::dropRoutesIn(Directory* directory) {
  eraseIn(routes_, directory,
          [this](const auto& watched) { unanchor(watched.first, watched.second); });
}

void Coverage::markMaybeUnused(const std::vector<int>& watches) {
  maybeUnused_.insert(maybeUnused_.end(), watches.begin(), watches.end());
}

void Coverage::releaseUnused() {
  for (const int watch : std::exchange(maybeUnused_, {})) {
    if (const auto known = users_.find(watch); known != users_.end()) {
      const Users& users = known->second;
      if (!users.directories.empty() || (users.anchors && !users.anchors->empty())) continue;
      users_.erase(known);
    }
    backend_->release(watch);
  }
}

void Coverage::releaseAll() {
  for (const auto& users : users_) maybeUnused_.push_back(users.first);
  users_.clear();
  releaseUnused();
}

}  // namespace hoststate::watch
