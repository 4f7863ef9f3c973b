// Roots, which are paths: whatever comes to be at one is watched.
#include <algorithm>

#include "watch/events/tree.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;

}  // namespace

Root* Tree::findRoot(std::string_view path) {
  const auto found = roots_.find(path);
  return found == roots_.end() ? nullptr : &found->second;
}

Root& Tree::addRoot(const std::string& path) {
  const auto [listed, isNew] = roots_.try_emplace(path);
  if (isNew) {
    listed->second.path = path;
    setRoute(listed->second, {});
    check(nullptr, path);
  }
  return listed->second;
}

void Tree::establish(Root& root) {
  if (std::exchange(root.isEstablished, true)) return;
  ++layout_;
  for (const std::string& point : *mounts_.remote()) {
    const bool isBelow =
        settings_.scope.recursive && root.node && isWithin(point, root.route->realPath);
    if (isBelow || point == mounts_.holding(root.route->realPath)) noteRemoteMount(point);
  }
  if (!settings_.initial || !root.node) return;
  if (!(root.flags & Entry::kDirectory)) emitFound(root.node.get(), {}, root.flags);
  emitAllBelow(root.node.get());
}

void Tree::noteRemoteMount(const std::string& point) {
  output_.notices.push_back({Notice::Kind::kRemoteMount, 0, {}, 0, {point}});
}

void Tree::removeRoot(Root& root) {
  release(std::move(root.node));
  released_.clear();
  ++layout_;
  watches_.dropRoute({nullptr, root.path});
  checks_.erase(nullptr, root.path);
  unannouncedRoots_.erase(&root);
  emptiedRoots_.erase(&root);
  roots_.erase(roots_.find(root.path));
}

bool Tree::failOpening(Node* parent, const std::string& name) {
  Root& root = parent ? rootOf(parent) : *findRoot(name);
  if (!root.isEstablished) root.failure.emplace(Failure{ETIME, "open", root.path});
  return !root.isEstablished;
}

std::unordered_set<const Root*> Tree::incompleteRoots() {
  std::unordered_set<const Root*> roots;
  checks_.forEach([&](Node* parent, const std::string&, const Check& check) {
    if (parent && !check.lane.empty()) roots.insert(&rootOf(parent));
  });
  return roots;
}

void Tree::setRoute(Root& root, Route route) {
  ++layout_;
  if (route.isAnchored && route.isWatched()) {
    unannouncedRoots_.erase(&root);
  } else {
    unannouncedRoots_.insert(&root);
  }
  root.route = &watches_.setRoute({nullptr, root.path}, {std::move(route)});
}

std::vector<std::string> Tree::watched() {
  std::vector<std::string> paths;
  for (auto& [path, root] : roots_) {
    if (!root.node || !(root.flags & Entry::kDirectory) || !emitsEvents(root)) continue;
    forEachNode(root.node.get(), [&](Node* node) {
      if (node->isArmed()) paths.push_back(pathOf(node));
    });
  }
  return paths;
}

void Tree::checkMountPoint(const std::string& point) {
  watches_.forEachRouteAt(
      point, [&](const Place& place, std::string_view below) { checkBelow(place, below, point); });
}

void Tree::checkBelow(const Place& start, std::string_view below, const std::string& point) {
  Place place = start;
  for (std::string_view name; !(name = takeName(below)).empty();) {
    const Entry entry = place.directory ? place.directory->entries.find(place.name) : Entry();
    Node* node = !place.directory ? findRoot(place.name)->node.get()
                 : entry          ? entry.node()
                                  : nullptr;
    if (!node || !node->isArmed() || (node->root && !(node->root->flags & Entry::kDirectory)))
      return;
    const Entry next = node->entries.find(name);
    if (!settings_.scope.recursive && next && next.isDirectory()) return;
    place = {node, std::string(name)};
  }
  check(place.directory, place.name).isOverdue |= place.directory != nullptr;
  if (mounts_.remote()->count(point)) noteRemoteMount(point);
}

void Tree::rescan(const std::vector<std::string>& paths) {
  for (auto& [path, root] : roots_) {
    const auto overlaps = [&own = path](const std::string& other) {
      return isWithin(other, own) || isWithin(own, other);
    };
    if (!paths.empty() && std::none_of(paths.begin(), paths.end(), overlaps)) continue;
    root.lostSince = std::min(root.lostSince, std::exchange(root.scannedAt, readClock()));
    check(nullptr, path);
  }
}

void Tree::checkUnannounced() {
  recheckWriters();
  for (const Root* root : unannouncedRoots_) check(nullptr, root->path);
  for (Node* node : failed_) check(node);
  for (const Place& place : watches_.unwatchedRoutes()) check(place.directory, place.name);
  for (Node* node : polled_) check(node);
}

bool Tree::needsPolling() const {
  return settings_.poll != Poll::kNever && !(polled_.empty() && watches_.unwatchedRoutes().empty());
}

void Tree::checkPolled() {
  for (Node* node : polled_) {
    if (!checks_.find(node->parent, node->parent ? node->name : node->root->path))
      check(node).isPoll = true;
  }
  for (const auto& [parent, name] : watches_.unwatchedRoutes()) {
    // A link in a polled directory is scanned with it.
    if (!(parent && parent->isPolled) && !checks_.find(parent, name)) check(parent, name);
  }
}

void Tree::checkWhenIdle() {
  recheckWriters();
  for (const Root* root : std::exchange(emptiedRoots_, {})) {
    if (!root->route->isAnchored && root->isEmpty()) check(nullptr, root->path);
  }
  if (!std::exchange(watchesFreed_, false)) return;
  for (Node* node : failed_) {
    if (node->error == ENOSPC) check(node);
  }
}

void Tree::releaseUnusedWatches() {
  for (const auto& [parent, name] : watches_.takeLinksToFollow()) check(parent, name);
  watchesFreed_ |= watches_.releaseUnused();
}

void Tree::applyToRoutes(const Event& event) {
  if (!event.name.empty() && !(event.mask & (kNameEvents | IN_ATTRIB))) return;
  const bool isEnded = event.mask & IN_IGNORED;
  for (const Place& place :
       watches_.routedThrough(event.wd, isEnded ? std::nullopt : std::optional(event.name))) {
    // An earlier one may have taken it along.
    if (!watches_.routes().count(place)) continue;
    if (place.name.empty()) {
      if (!(event.mask & (kReadEvents | IN_MODIFY))) check(place.directory, place.name);
    } else if (!place.directory && !isEnded) {
      applyToRootRoute(*findRoot(place.name), event);
    } else if (isEnded || !event.name.empty() ||
               (event.mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT))) {
      check(place.directory, place.name);
    } else {
      applyToEntry(place.directory, {event.wd, event.mask, place.name});
    }
  }
}

void Tree::applyToRootRoute(Root& root, const Event& event) {
  if ((event.mask & IN_ATTRIB) && !root.failure) return;
  check(nullptr, root.path);
  root.mayHavePassed |= !root.node && (event.mask & (IN_DELETE | IN_MOVED_FROM));
  const auto isOwnName = [&event](const Step& step) {
    return step.isLast && step.watch == event.wd && step.name() == event.name;
  };
  if (std::none_of(root.route->steps.begin(), root.route->steps.end(), isOwnName)) return;
  if (event.mask & kNameEvents) root.arrivedBy = event.mask & (IN_CREATE | IN_MOVED_TO);
  if (const uint32_t leaving = event.mask & (IN_DELETE | IN_MOVED_FROM))
    dropRootNode(root, leaving, 0);
}

void Tree::dropRootNode(Root& root, uint32_t event, uint8_t flags) {
  if (!root.node) return;
  emit(root.node.get(), {}, event, eventFlags(root.flags) | flags);
  release(std::move(root.node));
}

void Tree::applyRootResult(Root& root, ScanResult& result) {
  root.isScanned = true;
  bool isRefused = false;
  for (const Step& step : result.route->steps) {
    if (step.watch != -ENOSPC || settings_.poll != Poll::kNever) continue;
    anchorsRefused_.emplace(parentPath(step.path));
    isRefused = true;
  }
  // Out of fds, say. The path may well lead where it did, so what is known of it stays.
  const bool isUnknown = result.kind == Kind::kFailed && result.failure->code != ELOOP;
  if (!isUnknown || !root.node) setRoute(root, std::move(*result.route));

  if (result.kind == Kind::kFailed) {
    if (!isUnknown) dropRootNode(root, IN_DELETE, Batch::kSynthetic);
    watchesRefused_ += result.failure->code == ENOSPC;
    return failRoot(root, *result.failure);
  }
  if (result.kind == Kind::kAbsent && !root.isEstablished && !settings_.allowMissing) {
    return failRoot(root, *result.failure);
  }
  if (isRefused) {
    failRoot(root, {ENOSPC, "inotify_add_watch", root.path});
  } else if (root.isEstablished) {
    root.failure.reset();
  }
  root.lostSince = kNoStamp;

  const bool mayHavePassed = std::exchange(root.mayHavePassed, false);
  if (result.kind == Kind::kAbsent) {
    // A keeper may have made it, and seen it there, before we could scan.
    if (mayHavePassed && settings_.scope.passive && !root.node) {
      root.node = std::make_unique<Node>(nullptr, "");
      root.node->root = &root;
      ++layout_;
    }
    dropRootNode(root, IN_DELETE, Batch::kSynthetic);
  } else if (result.kind != Kind::kSame) {
    replaceRootNode(root, result);
  }
  root.arrivedBy = 0;
}

void Tree::replaceRootNode(Root& root, ScanResult& result) {
  const bool isDirectory = result.kind == Kind::kDirectory;
  const uint8_t flags = result.flags | (isDirectory ? Entry::kDirectory : 0);
  const bool isSameKind = root.node && isDirectory == bool(root.flags & Entry::kDirectory);
  const uint64_t before = std::exchange(root.fingerprint, result.fingerprint);
  const uint8_t open = flags & Entry::kHasWriter ? Entry::kOpen : 0;
  if (isSameKind && (root.node->wd == result.node->wd || !root.node->isArmed() ||
                     (isDirectory && root.node->isPolled))) {
    emitChanged(root.node.get(), {},
                flags | hiddenTouch(root.node.get(), result.node.get(), flags) |
                    changeBetween(before, root.fingerprint) | (root.flags & Entry::kOpen));
    root.flags = (root.flags & ~Entry::kOpen) | open;
    if (isDirectory) merge(root.node.get(), std::move(result.node));
    return;
  }

  const bool isRenamedOver = isSameKind && !isDirectory && root.arrivedBy == IN_MOVED_TO;
  dropRootNode(root, isRenamedOver ? 0 : IN_DELETE, Batch::kSynthetic);
  root.flags = (flags & (Entry::kDirectory | Entry::kSpecial)) | open;
  root.node = std::move(result.node);
  root.node->root = &root;
  ++layout_;
  const uint8_t arrival = eventFlags(flags) | (root.arrivedBy ? 0 : Batch::kSynthetic);
  emit(root.node.get(), {}, root.arrivedBy ? root.arrivedBy : IN_CREATE, arrival);
  emitChanged(root.node.get(), {}, root.flags | Entry::kWritten | (flags & Entry::kHasWriter));
  adopt(root.node.get());
  if (root.isEmpty()) emptiedRoots_.insert(&root);
}

void Tree::failRoot(Root& root, const Failure& failure) {
  const bool isNews = root.isEstablished && (!root.failure || root.failure->code != failure.code);
  root.failure = failure;
  unannouncedRoots_.insert(&root);
  if (!isNews) return;
  if (failure.code == ENOSPC) {
    firstRefused_ = root.path;
  } else {
    report(failure);
  }
}

}  // namespace hoststate::watch::events
