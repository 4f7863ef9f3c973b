// Applying the kernel's events to the tree.
#include <algorithm>

#include "watch/events/tree.h"

namespace hoststate::watch::events {
namespace {

uint32_t hashOf(const Event* event) {
  if (!event) return 0;
  return static_cast<uint32_t>(std::hash<std::string_view>()(event->name) + event->wd * 2) | 1;
}

uint32_t typeOf(const Event& event) { return event.mask & ~IN_ISDIR; }

// To the kernel, a followed link is no directory.
bool isSameKind(Entry entry, const Event& event) {
  return (entry.isDirectory() && !entry.node()->isLink()) == event.isDirectory();
}

}  // namespace

void Tree::apply(const PairedEvent& change) {
  const Event& event = change.event;
  if (!event.name.empty()) isAttribUnreported_ = false;
  if (event.mask & (IN_MOVED_FROM | IN_DELETE)) {
    applyNameChange(&event, change.movedTo ? &*change.movedTo : nullptr);
  } else if (event.mask & (IN_MOVED_TO | IN_CREATE)) {
    applyNameChange(nullptr, &event);
  } else {
    if (event.mask & IN_IGNORED) arrivals_.erase(event.wd);
    for (Node* node = watches_.firstDirectory(event.wd); node; node = node->nextAlias) {
      event.name.empty() ? applyToSelf(node, event) : applyToEntry(node, event);
    }
  }
  for (const Event* each : {&event, change.movedTo ? &*change.movedTo : nullptr}) {
    if (each) applyToRoutes(*each);
    if (each && settings_.scope.gitignore) applyToRules(*each);
  }
  released_.clear();
}

// Not at each write, or a file that is being saved would ignore nothing for a moment.
void Tree::applyToRules(const Event& event) {
  if (!(event.mask & (kNameEvents | IN_CLOSE_WRITE)) || !GitRules::isSource(event.name)) return;
  for (Node* node : nodesOf(event.wd)) check(node).isDeep = true;
}

bool Tree::isIgnored(const Node* parent, const Event& event) {
  const GitRules* rules = parent->info ? parent->info->inherited.gitRules.get() : nullptr;
  return rules && rules->ignores(childPath(pathOf(parent), event.name), event.isDirectory());
}

void Tree::recoverFromOverflow(Stamp since) {
  for (auto& [path, root] : roots_) {
    if (emitsEvents(root)) {
      output_.add(IN_Q_OVERFLOW, eventFlags(root.flags & Entry::kDirectory), path);
    }
    root.lostSince = std::min(root.lostSince, since);
    check(nullptr, path);
  }
}

void Tree::applyToSelf(Node* node, const Event& event) {
  constexpr uint32_t kEndings = IN_DELETE_SELF | IN_UNMOUNT | IN_IGNORED;
  Root* root = node->root;
  if (event.mask & IN_ATTRIB) node->access = 0;
  // The parent reports all else by name, unless a mount or a link lies between them.
  if (root || (event.mask & (kEndings | IN_MOVE_SELF)) ||
      ((event.mask & IN_ATTRIB) && std::exchange(isAttribUnreported_, false)) ||
      ((settings_.wanted & event.mask) && (node->isLink() || mounts_.has(realPathOf(node))))) {
    emit(node, {}, typeOf(event), root ? eventFlags(root->flags) : uint8_t{Batch::kDirectory});
  }
  if (root && (event.mask & IN_MODIFY)) root->flags |= Entry::kOpen;
  if (root && (event.mask & IN_CLOSE_WRITE)) root->flags &= ~Entry::kOpen;
  if ((event.mask & kEndings) || (root && (event.mask & IN_MOVE_SELF))) {
    check(node).isOverdue |= (event.mask & IN_UNMOUNT) != 0;
  }
}

void Tree::applyToEntry(Node* node, const Event& event) {
  Entry entry = node->entries.find(event.name);
  if (!entry || entry.isDirectory() != event.isDirectory()) {
    // A file that is closed while it is being renamed can show its new name before the move does.
    if (event.mask & IN_CLOSE_WRITE) node->listedInPass = ++pass_;
    // After an exchange the tree has the directory under its old name. Its own event comes next.
    isAttribUnreported_ |=
        (event.mask & IN_ATTRIB) && event.isDirectory() && checks_.find(node, event.name);
    return;
  }
  // A renamed directory may have taken it to an ignored path, which no scan has seen yet.
  if (!checks_.empty() && isIgnored(node, event)) {
    if (entry.isDirectory()) return;
    remove(node, entry, IN_DELETE, Batch::kSynthetic);
    check(node, event.name);
    return;
  }
  if (event.mask & (IN_MODIFY | IN_CLOSE_WRITE)) {
    entry.clear(Entry::kWritten);
    if (!created_.empty() && created_.back().second == event.name &&
        created_.back().first == event.wd)
      created_.pop_back();
  }
  if (event.mask & IN_MODIFY) entry.set(Entry::kOpen);
  if (event.mask & IN_CLOSE_WRITE)
    entry.clear(Entry::kOpen | Entry::kUninspected | Entry::kHasWriter);
  emit(node, event.name, typeOf(event), eventFlags(entry.flags()));
  if (!(event.mask & IN_ATTRIB) || !entry.isDirectory()) return;
  // A new mode or owner may let us in, there or further down.
  for (Node* failed : failed_) {
    if (failed->error == EACCES && entry.node()->contains(failed)) check(failed);
  }
}

std::vector<Node*> Tree::nodesOf(int wd) {
  std::vector<Node*> nodes;
  for (Node* node = watches_.firstDirectory(wd); node; node = node->nextAlias) {
    nodes.push_back(node);
  }
  return nodes;
}

// Whether the name may have been there just before the event that is being applied.
bool Tree::mayExist(int wd, std::string_view name) {
  for (Node* node = watches_.firstDirectory(wd); node; node = node->nextAlias) {
    if (mayBeAhead(node) || node->entries.find(name) || checks_.find(node, name)) return true;
  }
  return false;
}

// A name went, or came, or both.
void Tree::applyNameChange(const Event* from, const Event* to) {
  // Exchanging a and b looks like moving a onto b and b back to a, but b is still there after it.
  Arrival last;
  if (from) {
    if (const auto listed = arrivals_.extract(from->wd)) last = listed.mapped();
  }
  const bool isMove = from && (from->mask & IN_MOVED_FROM);
  const bool isReturn =
      isMove && last.name == hashOf(from) && (!to || last.origin == 0 || last.origin == hashOf(to));
  if (to && (to->mask & IN_MOVED_TO) && watches_.firstDirectory(to->wd)) {
    arrivals_[to->wd] = {hashOf(to), hashOf(from), mayExist(to->wd, to->name)};
  } else if (to) {
    arrivals_.erase(to->wd);
  }

  std::vector<Node*> targets = to ? nodesOf(to->wd) : std::vector<Node*>();
  for (Node* source : from ? nodesOf(from->wd) : std::vector<Node*>()) {
    if (source->wd < 0) continue;
    Node* target = takeCounterpart(source, targets);
    if (!target || !move(source, *from, target, *to, isReturn && last.replaced)) {
      depart(source, *from);
      if (target && target->wd >= 0) arrive(target, *to);
    }
    if (source->wd >= 0 && (isReturn || (isMove && mayBeAhead(source)))) check(source, from->name);
  }
  for (Node* target : targets) {
    if (target->wd >= 0) arrive(target, *to);
  }
}

// Of the names that the directory moved into has, the one that goes best with `source`.
Node* Tree::takeCounterpart(Node* source, std::vector<Node*>& targets) {
  auto best = targets.end();
  int bestRank = 0;
  for (auto target = targets.begin(); target != targets.end(); ++target) {
    if ((*target)->wd < 0) continue;
    Root& from = rootOf(source);
    Root& to = rootOf(*target);
    const int rank = *target == source ? 3
                     : &from == &to    ? 2
                                       : emitsEvents(from) && emitsEvents(to);
    if (rank <= bestRank) continue;
    best = target;
    bestRank = rank;
  }
  if (bestRank == 0) return nullptr;
  Node* target = *best;
  targets.erase(best);
  return target;
}

void Tree::depart(Node* parent, const Event& event) {
  const Entry entry = parent->entries.find(event.name);
  if (!entry) return;
  if (isSameKind(entry, event)) return remove(parent, entry, typeOf(event), 0);
  remove(parent, entry, IN_DELETE, Batch::kSynthetic);
}

// A rename that is reported replaces a file or an empty directory with no event. Any
// other removal needs one.
void Tree::removeReplaced(Node* parent, const Event& event) {
  const Entry entry = parent->entries.find(event.name);
  if (!entry) return;
  const bool isImplied = entry.isDirectory() == event.isDirectory() && !isIgnored(parent, event) &&
                         (!entry.isDirectory() || entry.node()->entries.empty());
  remove(parent, entry, isImplied ? 0 : IN_DELETE, Batch::kSynthetic);
}

void Tree::arrive(Node* parent, const Event& event) {
  const bool isCreate = event.mask & IN_CREATE;
  if (Entry known = parent->entries.find(event.name)) {
    if (isCreate && isSameKind(known, event)) {
      // A listing got there first.
      if (known.isDirectory()) check(parent, event.name);
      return;
    }
    removeReplaced(parent, event);
  }
  if (isIgnored(parent, event)) return;
  // Only a scan can tell whether it is a link.
  if (settings_.scope.followSymlinks && !event.isDirectory()) check(parent, event.name);
  if (event.isDirectory()) {
    const bool enter = settings_.scope.recursive && settings_.autoAdd;
    const auto state = enter ? Node::State::kUnarmed : Node::State::kSkipped;
    parent->entries.add(event.name, 0, std::make_unique<Node>(parent, event.name, state));
    if (enter) check(parent, event.name).isNewDirectory = isCreate;
    mayHaveMissedEvents_ |= enter;
    mayHaveMovedMounts |= enter && !isCreate;
    ++layout_;
  } else if (isCreate) {
    noteCreated(parent, parent->entries.add(event.name, Entry::kOpen | Entry::kWritten));
  } else {
    parent->entries.add(event.name, Entry::kUninspected);
    if (settings_.wanted & IN_CLOSE_WRITE) check(parent, event.name);
  }
  emit(parent, event.name, typeOf(event), event.isDirectory() ? Batch::kDirectory : 0);
}

// Returns false, with nothing done, if the tree is too far ahead of the event for it to make sense.
bool Tree::move(Node* source, const Event& from, Node* target, const Event& to,
                bool mayBeExchange) {
  Entry entry = source->entries.find(from.name);
  if (!entry || entry.isDirectory() != from.isDirectory() || isIgnored(target, to)) return false;
  if (entry.isDirectory() && entry.node()->contains(target)) return false;
  const Entry replaced = target->entries.find(to.name);
  if (replaced && replaced.isDirectory() && replaced.node()->contains(source)) return false;

  uint8_t flags = entry.flags();
  NodePtr node = source->entries.erase(entry);
  checks_.erase(source, from.name);
  if (source->root && source->entries.empty()) emptiedRoots_.insert(source->root);
  watches_.dropRoute(source, from.name);
  removeReplaced(target, to);
  const std::string oldPath = childPath(pathOf(source), from.name);
  const std::string newPath = childPath(pathOf(target), to.name);
  if (emitsEvents(rootOf(source))) {
    const uint32_t wanted = settings_.wanted;
    if (wanted & IN_MOVED_FROM) output_.add(IN_MOVED_FROM, eventFlags(flags), oldPath, newPath);
    if (wanted & IN_MOVED_TO) output_.add(IN_MOVED_TO, eventFlags(flags), newPath, oldPath);
  }

  if (Node* moved = node.get()) {
    moved->parent = target;
    moved->name = to.name;
    cachedNode_ = nullptr;
    ++layout_;
    target->entries.add(to.name, flags, std::move(node));
    followMovedDirectory(moved, oldPath, childPath(realPathOf(source), from.name));
    const Scope& scope = settings_.scope;
    if (!scope.recursive) return true;
    Check& again = check(moved);
    again.isOverdue |= mayBeExchange;
    // What is ignored, and where a link leads, may depend on the path.
    again.isDeep |= scope.filter || scope.gitignore || scope.followSymlinks;
    return true;
  }
  const bool mayBeOther = !(flags & Entry::kOpen) && (mayBeAhead(source) || mayBeAhead(target));
  // The kernel merges equal events whatever their cookies, so this one may also stand for a second
  // move onto the same name, out of a directory that was not yet armed.
  if (mayBeExchange || mayBeOther || mayHaveMissedEvents_ || (flags & Entry::kHasWriter)) {
    flags |= Entry::kUninspected | Entry::kTouched;
  }
  noteCreated(target, target->entries.add(to.name, flags));
  const bool isClosePending = (flags & Entry::kUninspected) && (settings_.wanted & IN_CLOSE_WRITE);
  if (isClosePending || settings_.scope.followSymlinks) check(target, to.name);
  return true;
}

// Mounts move with their directory, and JS must hear of each path, since it may ignore some.
void Tree::followMovedDirectory(Node* top, const std::string& oldPath,
                                const std::string& oldRealPath) {
  const std::string realPath = realPathOf(top);
  for (const std::string& before : {oldRealPath, realPath}) {
    for (const std::string& point : mounts_.below(before)) {
      checkMountPoint(realPath + point.substr(before.size()));
      mayHaveMovedMounts = true;
    }
  }
  if (!settings_.scope.filter || !emitsEvents(rootOf(top))) return;
  const size_t prefixBytes = pathOf(top).size();
  forEachNode(top, [&](Node* node) {
    node->entries.forEach([&](Entry entry) {
      const std::string path = childPath(pathOf(node), entry.name());
      output_.add(kCarried, eventFlags(entry.flags()), path, oldPath + path.substr(prefixBytes));
    });
  });
}

}  // namespace hoststate::watch::events
