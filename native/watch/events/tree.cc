// The paths of nodes, their events, and their release.
#include "watch/events/tree.h"

namespace hoststate::watch::events {

Root& Tree::rootOf(const Node* node) {
  if (node == cachedNode_) return *cachedRoot_;
  while (node->parent) node = node->parent;
  return *node->root;
}

const std::string& Tree::pathOf(const Node* node) {
  if (node != cachedNode_) {
    cachedRoot_ = &rootOf(node);
    cachedNode_ = node;
    cachedPath_ = cachedRoot_->path;
    node->appendPath(cachedPath_);
  }
  return cachedPath_;
}

std::string Tree::realPathOf(const Node* node) {
  const Node* top = node;
  while (top->parent && !top->isLink()) top = top->parent;
  std::string path = top->parent ? top->info->extra->realPath : top->root->route->realPath;
  node->appendPath(path, top);
  return path;
}

bool Tree::emitsEvents(Root& root) {
  if (std::exchange(root.shadowKnownAt, layout_) != layout_) root.isShadowed = isShadowed(root);
  return root.isEstablished && !root.isShadowed;
}

// Whether a root above reports the very same paths. A move that is reported twice can't be
// replayed.
bool Tree::isShadowed(const Root& root) {
  const bool isDirectory = root.flags & Entry::kDirectory;
  std::string_view above = parentPath(root.path);
  for (; !above.empty() && above.size() >= root.route->plainFrom; above = parentPath(above)) {
    const Root* outer = findRoot(above);
    if (!outer || !outer->isEstablished) continue;
    std::string_view rest = std::string_view(root.path).substr(above.size());
    for (Node* node = outer->node.get();;) {
      const std::string_view name = takeName(rest);
      if (node && node->state == Node::State::kSkipped) break;
      if (!node || name.empty() || (rest.empty() && !isDirectory)) {
        if ((settings_.scope.recursive && settings_.autoAdd) || node) return true;
        break;
      }
      const Entry entry = node->entries.find(name);
      if (!entry && isIgnored(node, {-1, rest.empty() && !isDirectory ? 0u : IN_ISDIR, name}))
        break;
      node = entry ? entry.node() : nullptr;
    }
  }
  return false;
}

void Tree::emit(const Node* node, std::string_view name, uint32_t event, uint8_t flags) {
  if (!(settings_.wanted & event) || !emitsEvents(rootOf(node))) return;
  scratch_ = pathOf(node);
  appendName(scratch_, name);
  output_.add(event, flags, scratch_);
}

void Tree::emitFound(const Node* node, std::string_view name, uint8_t entryFlags) {
  emit(node, name, IN_CREATE, eventFlags(entryFlags) | Batch::kSynthetic);
  emitChanged(node, name, (entryFlags & ~Entry::kTouched) | Entry::kWritten);
}

void Tree::emitChanged(const Node* node, std::string_view name, uint8_t entryFlags) {
  const uint8_t flags = eventFlags(entryFlags) | Batch::kSynthetic;
  if (entryFlags & Entry::kTouched) emit(node, name, IN_ATTRIB, flags);
  if (entryFlags & (Entry::kDirectory | Entry::kSpecial)) return;
  if (entryFlags & Entry::kWritten) emit(node, name, IN_MODIFY, flags);
  if (entryFlags & Entry::kHasWriter) {
    noteWriter(node, name);
  } else if (entryFlags & (Entry::kWritten | Entry::kOpen | Entry::kUninspected)) {
    emit(node, name, IN_CLOSE_WRITE, flags);
  }
}

void Tree::noteWriter(const Node* node, std::string_view name) {
  writers_.emplace_back(node->wd, name);
}

// The kernel announces a close just before it stops counting the writer. So the writer that a scan
// found may have closed before the directory was watched, and such a file gets a second scan.
void Tree::recheckWriters() {
  for (const auto& [wd, name] : std::exchange(writers_, {})) {
    for (Node* node : nodesOf(wd)) {
      const Entry entry = node->entries.find(name);
      if (entry && entry.has(Entry::kHasWriter)) check(node, name);
    }
  }
}

void Tree::noteCreated(const Node* parent, Entry entry) {
  constexpr size_t kMostCreated = 4096;
  if (!entry.mayBeLinked() || !(settings_.wanted & IN_CLOSE_WRITE)) return;
  created_.emplace_back(parent->wd, entry.name());
  if (created_.size() % kMostCreated == 0) checkCreated(false);
}

// A file that got its name from link(2), as one opened with O_TMPFILE does, has no events under it.
void Tree::checkCreated(bool isSync) {
  for (const auto& [wd, name] : std::exchange(created_, {})) {
    for (Node* node : nodesOf(wd)) {
      const Entry entry = node->entries.find(name);
      if (!entry || !entry.mayBeLinked()) continue;
      const Check* pending = checks_.find(node, name);
      if (isSync || !pending || pending->round != Check::kUnawaited) {
        check(node, name);
      } else {
        created_.emplace_back(wd, name);
      }
    }
  }
}

void Tree::emitAllBelow(Node* top) {
  if (!emitsEvents(rootOf(top))) return;
  forEachNode(top, [this](Node* node) {
    node->entries.forEach([&](Entry entry) { emitFound(node, entry.name(), entry.flags()); });
  });
}

void Tree::report(Failure failure) {
  output_.notices.push_back({Notice::Kind::kError, 0, std::move(failure), watchesNeeded_});
}

// A poll finds the same failure again and again.
void Tree::reportOnce(const Failure& failure) {
  constexpr size_t kMostRemembered = 10'000;
  if (reported_.size() >= kMostRemembered) reported_.clear();
  if (reported_.emplace(failure.path, failure.code).second) report(failure);
}

void Tree::reportStall(const std::string& path) {
  bool isAwaited = false;
  checks_.forEach([&](Node*, const std::string&, Check& check) { isAwaited |= check.isParked; });
  if (isAwaited) report({ETIME, "scandir", path});
}

Check& Tree::check(Node* parent, std::string_view name) {
  if (!name.empty()) return checks_.add(parent, name, round_);
  // The route to git's rules for a directory.
  Check& whole = check(parent);
  whole.isDeep = true;
  return whole;
}

Check& Tree::check(Node* node) {
  return check(node->parent, node->parent ? node->name : node->root->path);
}

void Tree::remove(Node* parent, Entry entry, uint32_t event, uint8_t flags) {
  emit(parent, entry.name(), event, eventFlags(entry.flags()) | flags);
  checks_.erase(parent, entry.name());
  watches_.dropRoute(parent, entry.name());
  release(parent->entries.erase(entry));
  if (parent->root && parent->entries.empty()) emptiedRoots_.insert(parent->root);
}

void Tree::release(NodePtr top) {
  if (!top) return;
  disarm(top.get());
  released_.push_back(std::move(top));
}

void Tree::disarm(Node* top) {
  cachedNode_ = nullptr;
  ++layout_;
  forEachNode(top, [this](Node* node) {
    if (node->wd >= 0) watches_.unbind(std::exchange(node->wd, -1), *node);
    watches_.dropRoutesIn(node);
    polled_.erase(node);
    checks_.eraseAllIn(node);
    failed_.erase(node);
  });
}

}  // namespace hoststate::watch::events
