// Roots, which are paths: whatever comes to be at one is watched.
#include <algorithm>

#include "watch/events/tree.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;
using RootIndex = std::unordered_map<std::string, std::unordered_set<Root*>>;

void unlist(RootIndex& index, const std::string& path, Root* root) {
  const auto roots = index.find(path);
  if (roots == index.end()) return;
  roots->second.erase(root);
  if (roots->second.empty()) index.erase(roots);
}

}  // namespace

Root* Tree::findRoot(std::string_view path) {
  const auto found = roots_.find(path);
  return found == roots_.end() ? nullptr : &found->second;
}

Root& Tree::addRoot(const std::string& path) {
  const auto [listed, isNew] = roots_.try_emplace(path);
  if (isNew) {
    listed->second.path = path;
    check(nullptr, path);
  }
  return listed->second;
}

void Tree::establish(Root& root) {
  if (std::exchange(root.isEstablished, true)) return;
  ++layout_;
  for (const std::string& point : *mounts_.remote()) {
    const bool isBelow = settings_.recursive && root.node && isWithin(point, root.route.realPath);
    if (isBelow || point == mounts_.holding(root.route.realPath)) noteRemoteMount(point);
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
  setRoute(root, {});
  checks_.erase(nullptr, root.path);
  unannouncedRoots_.erase(&root);
  emptiedRoots_.erase(&root);
  roots_.erase(roots_.find(root.path));
}

void Tree::setRoute(Root& root, Route route) {
  ++layout_;
  for (const Step& step : root.route.steps) {
    unlist(rootsByStep_, step.path, &root);
    if (step.watch >= 0) watches_.unanchor(step.watch, step.name(), &root);
  }
  unlist(rootsByRealPath_, root.route.realPath, &root);
  root.route = std::move(route);
  bool isAnnounced = root.route.isAnchored;
  for (const Step& step : root.route.steps) {
    rootsByStep_[step.path].insert(&root);
    if (step.watch >= 0) watches_.anchor(step.watch, step.name(), &root);
    isAnnounced &= step.watch >= 0;
  }
  if (isAnnounced) {
    unannouncedRoots_.erase(&root);
  } else {
    unannouncedRoots_.insert(&root);
  }
  if (!root.route.realPath.empty()) rootsByRealPath_[root.route.realPath].insert(&root);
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
  if (const auto roots = rootsByStep_.find(point); roots != rootsByStep_.end()) {
    for (const Root* root : roots->second) check(nullptr, root->path);
    if (mounts_.remote()->count(point)) noteRemoteMount(point);
  }
  if (!settings_.recursive) return;
  for (std::string_view above = parentPath(point); !above.empty(); above = parentPath(above)) {
    const auto roots = rootsByRealPath_.find(std::string(above));
    if (roots == rootsByRealPath_.end()) continue;
    for (const Root* root : roots->second) {
      std::string_view rest = std::string_view(point).substr(above.size());
      Node* node = root->node.get();
      for (std::string_view name; node && !(name = takeName(rest)).empty();) {
        const Entry entry = node->entries.find(name);
        node = entry ? entry.node() : nullptr;
      }
      if (node) check(node).isOverdue = true;
      if (node && mounts_.remote()->count(point)) noteRemoteMount(point);
    }
  }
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
}

void Tree::checkWhenIdle() {
  recheckWriters();
  // The kernel sends no event for a removed directory for as long as a process is inside it.
  for (const Root* root : std::exchange(emptiedRoots_, {})) {
    if (!root->route.isAnchored && root->node && root->node->entries.empty()) {
      check(nullptr, root->path);
    }
  }
  if (!std::exchange(watchesFreed_, false)) return;
  for (Node* node : failed_) {
    if (node->error == ENOSPC) check(node);
  }
}

void Tree::releaseUnusedWatches() { watchesFreed_ |= watches_.releaseUnused(); }

void Tree::applyToAnchors(const Event& event) {
  if (!(event.mask & (kNameEvents | IN_ATTRIB | IN_IGNORED))) return;
  const Watches::Watch* watch = watches_.find(event.wd);
  if (!watch || !watch->anchors) return;
  if (event.mask & IN_IGNORED) {
    for (const auto& [name, roots] : *watch->anchors) {
      for (const Root* root : roots) check(nullptr, root->path);
    }
    return;
  }
  const auto roots = watch->anchors->find(event.name);
  if (roots == watch->anchors->end()) return;
  for (Root* root : roots->second) {
    if ((event.mask & IN_ATTRIB) && !root->failure) continue;
    check(nullptr, root->path);
    root->mayHavePassed |= !root->node && (event.mask & (IN_DELETE | IN_MOVED_FROM));
    const auto isOwnName = [&event](const Step& step) {
      return step.isLast && step.watch == event.wd && step.name() == event.name;
    };
    if (std::none_of(root->route.steps.begin(), root->route.steps.end(), isOwnName)) continue;
    if (event.mask & kNameEvents) root->arrivedBy = event.mask & (IN_CREATE | IN_MOVED_TO);
    if (const uint32_t leaving = event.mask & (IN_DELETE | IN_MOVED_FROM)) {
      dropRootNode(*root, leaving, 0);
    }
  }
}

void Tree::dropRootNode(Root& root, uint32_t event, uint8_t flags) {
  if (!root.node) return;
  emit(root.node.get(), {}, event, eventFlags(root.flags) | flags);
  release(std::move(root.node));
}

void Tree::applyRootResult(Root& root, ScanResult& result) {
  root.isScanned = true;
  const std::vector<Step>& steps = result.route.steps;
  bool isRefused = false;
  for (const Step& step : steps) {
    if (step.watch != -ENOSPC) continue;
    anchorsRefused_.emplace(parentPath(step.path));
    isRefused = true;
  }
  // Out of fds, say. The path may well lead where it did, so what is known of it stays.
  const bool isUnknown = result.kind == Kind::kFailed && result.failure.code != ELOOP;
  if (!isUnknown || !root.node) setRoute(root, std::move(result.route));

  if (result.kind == Kind::kFailed) {
    if (!isUnknown) dropRootNode(root, IN_DELETE, Batch::kSynthetic);
    watchesRefused_ += result.failure.code == ENOSPC;
    return failRoot(root, result.failure);
  }
  if (result.kind == Kind::kAbsent && !root.isEstablished && !settings_.allowMissing) {
    return failRoot(root, result.failure);
  }
  if (isRefused) {
    failRoot(root, {ENOSPC, "inotify_add_watch", root.path});
  } else if (root.isEstablished) {
    root.failure.reset();
  }
  root.lostSince = kNoStamp;

  const bool mayHavePassed = std::exchange(root.mayHavePassed, false);
  if (result.kind == Kind::kAbsent) {
    // A keeper may have made it, and seen it there, before we could look.
    if (mayHavePassed && settings_.passive && !root.node) {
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
  if (isSameKind && (root.node->wd == result.node->wd || !root.node->isArmed())) {
    emitChanged(root.node.get(), {},
                flags | hiddenTouch(root.node.get(), result.node.get(), flags) |
                    (root.flags & Entry::kOpen));
    root.flags &= ~Entry::kOpen;
    if (isDirectory) merge(root.node.get(), std::move(result.node));
    return;
  }

  const bool isRenamedOver = isSameKind && !isDirectory && root.arrivedBy == IN_MOVED_TO;
  dropRootNode(root, isRenamedOver ? 0 : IN_DELETE, Batch::kSynthetic);
  root.flags = flags & (Entry::kDirectory | Entry::kSpecial);
  root.node = std::move(result.node);
  root.node->root = &root;
  ++layout_;
  const uint8_t arrival = eventFlags(flags) | (root.arrivedBy ? 0 : Batch::kSynthetic);
  emit(root.node.get(), {}, root.arrivedBy ? root.arrivedBy : IN_CREATE, arrival);
  emitChanged(root.node.get(), {}, root.flags | Entry::kWritten);
  adopt(root.node.get());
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
