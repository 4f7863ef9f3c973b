#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "watch/scan/backend.h"
#include "watch/scan/link_owners.h"
#include "watch/scan/locate.h"

namespace hoststate::watch {

// Who uses each watch: directories of a tree, and the routes to its roots, links and mounted files.
// The kernel has one watch for an inode and counts no users.
//
// A `Place` is a name in a `Directory`. Directories that are one inode are chained through
// `nextAlias(Directory&)`.
template <typename Directory, typename Place>
class WatchTable {
 public:
  struct WatchedRoute {
    Route route;
    const std::string* lane = nullptr;
  };

  explicit WatchTable(std::shared_ptr<WatchSource> source) : source_(std::move(source)) {}

  size_t watches() const { return users_.size(); }
  const std::shared_ptr<LinkOwners>& linkOwners() const { return linkOwners_; }

  void bind(int watch, Directory& directory) {
    nextAlias(directory) = std::exchange(users_[watch].directories, &directory);
  }

  void unbind(int watch, Directory& directory) {
    Directory** link = &users_[watch].directories;
    while (*link != &directory) link = &nextAlias(**link);
    *link = nextAlias(directory);
    maybeUnused_.push_back(watch);
  }

  Directory* firstDirectory(int watch) const {
    const auto users = users_.find(watch);
    return users == users_.end() ? nullptr : users->second.directories;
  }

  const std::map<Place, WatchedRoute>& routes() const { return routes_; }
  // Those with a step that no watch covers.
  const std::set<Place>& unwatchedRoutes() const { return unwatchedRoutes_; }

  const Route& setRoute(const Place& place, WatchedRoute watched) {
    dropRoute(place);
    const auto& [key, added] = *routes_.emplace(place, std::move(watched)).first;
    for (const Step& step : added.route.steps) {
      byStep_.emplace(step.path, &key);
      if (step.watch < 0) continue;
      std::unique_ptr<Index>& anchors = users_[step.watch].anchors;
      if (!anchors) anchors = std::make_unique<Index>();
      anchors->emplace(step.name(), &key);
    }
    byTarget_.emplace(added.route.realPath, &key);
    if (!added.route.isWatched()) unwatchedRoutes_.insert(place);
    return added.route;
  }

  void dropRoute(const Place& place) {
    if (const auto listed = routes_.extract(place)) unlist(listed.key(), listed.mapped().route);
  }

  // Quick for a directory that has none.
  void dropRoute(Directory* directory, std::string_view name) {
    const auto first = routes_.lower_bound({directory, {}});
    if (first != routes_.end() && first->first.directory == directory)
      dropRoute({directory, std::string(name)});
  }

  void dropRoutesIn(Directory* directory) {
    auto each = routes_.lower_bound({directory, {}});
    for (; each != routes_.end() && each->first.directory == directory; each = routes_.erase(each))
      unlist(each->first, each->second.route);
  }

  // The places whose route has this name in the watched directory, or without a name, any. The name
  // of a watched file itself is "".
  std::vector<Place> routedThrough(int watch, std::optional<std::string_view> name) const {
    std::vector<Place> places;
    const auto users = users_.find(watch);
    if (users == users_.end() || !users->second.anchors) return places;
    if (name) return find(*users->second.anchors, *name);
    for (const auto& anchor : *users->second.anchors) places.push_back(*anchor.second);
    return places;
  }

  // Visits each route that a mount at `point` matters to, with how far below its target that is.
  template <typename Visit>
  void forEachRouteAt(std::string_view point, Visit visit) const {
    for (const Place& place : find(byStep_, point)) visit(place, std::string_view());
    for (std::string_view above = point; !above.empty(); above = parentPath(above)) {
      for (const Place& place : find(byTarget_, above)) visit(place, point.substr(above.size()));
    }
  }

  // Links that were not followed because another was, which has gone since.
  std::vector<Place> takeLinksToFollow() {
    std::vector<Place> links;
    for (const std::string& target : std::exchange(maybeUnowned_, {})) {
      const std::vector<Place> places = find(byTarget_, target);
      const auto isDuplicate = [this](auto& place) { return routes_.at(place).route.isDuplicate; };
      if (!std::all_of(places.begin(), places.end(), isDuplicate)) continue;
      linkOwners_->release(target);
      links.insert(links.end(), places.begin(), places.end());
    }
    return links;
  }

  // Notes watches that may have no user, for `releaseUnused`.
  void markMaybeUnused(const std::vector<int>& watches) {
    maybeUnused_.insert(maybeUnused_.end(), watches.begin(), watches.end());
  }

  // Returns whether any that was in use went.
  bool releaseUnused() {
    bool hasFreed = false;
    for (const int watch : std::exchange(maybeUnused_, {})) {
      if (const auto known = users_.find(watch); known != users_.end()) {
        const Users& users = known->second;
        if (users.directories || (users.anchors && !users.anchors->empty())) continue;
        users_.erase(known);
        hasFreed = true;
      }
      source_->release(watch);
    }
    return hasFreed;
  }

  void releaseAll() {
    for (const auto& users : users_) maybeUnused_.push_back(users.first);
    users_.clear();
    releaseUnused();
  }

 private:
  // The text and the place are both owned by `routes_`.
  using Index = std::set<std::pair<std::string_view, const Place*>>;
  struct Users {
    Directory* directories = nullptr;
    std::unique_ptr<Index> anchors;  // by the next name on the way
  };

  static std::vector<Place> find(const Index& index, std::string_view text) {
    std::vector<Place> places;
    for (auto each = index.lower_bound({text, nullptr}); each != index.end() && each->first == text;
         ++each)
      places.push_back(*each->second);
    return places;
  }

  void unlist(const Place& place, const Route& route) {
    unwatchedRoutes_.erase(place);
    byTarget_.erase({route.realPath, &place});
    if (!route.isDuplicate) maybeUnowned_.insert(route.realPath);
    for (const Step& step : route.steps) {
      byStep_.erase({step.path, &place});
      if (step.watch < 0) continue;
      users_[step.watch].anchors->erase({step.name(), &place});
      maybeUnused_.push_back(step.watch);
    }
  }

  const std::shared_ptr<WatchSource> source_;
  const std::shared_ptr<LinkOwners> linkOwners_ = std::make_shared<LinkOwners>();
  std::unordered_map<int, Users> users_;
  std::vector<int> maybeUnused_;
  std::map<Place, WatchedRoute> routes_;
  Index byStep_;
  Index byTarget_;
  std::set<Place> unwatchedRoutes_;
  std::set<std::string> maybeUnowned_;
};

}  // namespace hoststate::watch
