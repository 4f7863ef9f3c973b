#pragma once

#include <map>
#include <unordered_set>

#include "watch/scan/scan.h"

namespace hoststate::watch {

// Which watch speaks for which part of the tree, and which parts have none.
class Coverage {
 public:
  // How a root or a followed link leads to its inode.
  struct WatchedRoute {
    Route route;
    const std::string* lane;
  };

  explicit Coverage(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  size_t watches() const { return users_.size(); }
  // By the directory's `ScanInfo`.
  void bind(Directory& directory, bool needsWatch);
  void unbind(Directory& directory);
  void setRoute(const Place& place, WatchedRoute watched);
  void dropRoute(const Place& place);
  void dropRoutesIn(Directory* directory);

  // Notes watches that may have no user, for `releaseUnused`.
  void markMaybeUnused(const std::vector<int>& watches);
  void releaseUnused();
  void releaseAll();

  // Visits the places that a hint is about, and says whether it is about the way to one.
  template <typename Visit>
  void forEachPlace(const Hint& hint, Visit visit) {
    const auto users = users_.find(hint.watch);
    if (users == users_.end()) return;
    for (Directory* directory : users->second.directories) {
      if (!hint.name.empty()) visit(Place{directory, hint.name}, false);
      if (hint.name.empty()) visit(Place{directory->parent, directory->name}, false);
    }
    if (!users->second.anchors) return;
    const Anchors& anchors = *users->second.anchors;
    const bool isAll = hint.kind == Hint::Kind::kEnded;
    auto anchor = isAll ? anchors.begin() : anchors.lower_bound({hint.name, {}});
    for (; anchor != anchors.end() && (isAll || anchor->first == hint.name); ++anchor)
      visit(anchor->second, true);
  }

  const std::map<Place, WatchedRoute>& routes() const { return routes_; }
  // Routes with a step, and directories, that no watch covers.
  const std::set<Place>& unwatchedRoutes() const { return unwatchedRoutes_; }
  const std::unordered_set<Directory*>& unwatched() const { return unwatched_; }

 private:
  using Anchors = std::set<std::pair<std::string, Place>>;  // by the next name on the way
  struct Users {
    std::vector<Directory*> directories;
    std::unique_ptr<Anchors> anchors;
  };
  void unanchor(const Place& place, const WatchedRoute& watched);

  const std::shared_ptr<Backend> backend_;
  std::unordered_map<int, Users> users_;
  std::vector<int> maybeUnused_;
  std::map<Place, WatchedRoute> routes_;
  std::set<Place> unwatchedRoutes_;
  std::unordered_set<Directory*> unwatched_;
};

}  // namespace hoststate::watch
