// Merging scan results into the tree, and reporting the difference.
#include "watch/events/tree.h"
#include "watch/scan/orphans.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;
using State = Node::State;

// How long a check waits for an event to explain why the disk differs.
constexpr auto kExplainingEventWait = std::chrono::milliseconds(30);
constexpr auto kRetryTime = std::chrono::milliseconds(2);
constexpr uint32_t kFewestDeferrals = 3;

}  // namespace

Task Tree::taskFor(Node* parent, const std::string& name, const Check& check) {
  // A probe opens the file, which would be an event of its own for whoever watches reads.
  const bool probesWriters =
      (settings_.wanted & IN_CLOSE_WRITE) && !(settings_.wanted & kReadEvents);
  Task task;
  if (!parent) {
    const Root& root = *findRoot(name);
    task.path = name;
    task.knownWd = root.node ? root.node->wd : -1;
    task.changedSince = root.lostSince;
    task.probesWriters = probesWriters && (root.isEstablished || settings_.initial);
    if (!root.isEstablished) task.deadMounts = mountsFullOfOrphans(mounts_);
    return task;
  }
  const Entry entry = parent->entries.find(name);
  const Node* node = entry ? entry.node() : nullptr;
  const bool isSkipped = node && node->state == State::kSkipped;
  task.path = childPath(pathOf(parent), name);
  task.parentPath = realPathOf(parent);
  task.name = name;
  task.parentWd = parent->wd;
  task.probesWriters = probesWriters;
  task.knownWd = node ? node->wd : -1;
  task.enter = settings_.recursive && (settings_.autoAdd || (node && !isSkipped));
  task.listIfOther = check.isOverdue || !entry || (node && !node->isArmed());
  if (check.isOnlyForFilter) task.wasSkipped = isSkipped && task.enter;
  return task;
}

void Tree::applyResult(const TaskOrigin& origin, ScanResult& result) {
  const Check* listed = checks_.find(origin.parent, origin.name);
  if (!listed || listed->task != origin.task) return;
  const Check check = *listed;
  checks_.erase(origin.parent, origin.name);
  round_ = check.round;
  if (result.kind == Kind::kUnreachable) {
    defer(origin, check, true);
  } else if (!origin.parent) {
    applyRootResult(*findRoot(origin.name), result);
  } else if (!applyChildResult(origin.parent, origin.name, check.isOverdue, result)) {
    defer(origin, check, false);
  }
  round_ = lastRound_;
  released_.clear();
}

void Tree::defer(const TaskOrigin& origin, Check deferred, bool isUnreachable) {
  const Time now = Clock::now();
  if (deferred.deferrals++ == 0) deferred.firstDeferredAt = now;
  if (deferred.deferrals >= kFewestDeferrals &&
      now >= deferred.firstDeferredAt + kExplainingEventWait) {
    deferred.isOverdue = true;
    if (isUnreachable && origin.parent) check(origin.parent).isOverdue = true;
  }
  deferred.task = 0;
  deferred.dueAt = now + kRetryTime * std::min<uint32_t>(deferred.deferrals, 500);
  check(origin.parent, origin.name) = deferred;
}

// Returns false if the disk contradicts the tree and an event may still explain it.
bool Tree::applyChildResult(Node* parent, const std::string& name, bool isOverdue,
                            ScanResult& result) {
  Entry entry = parent->entries.find(name);
  if (result.kind == Kind::kSame) return true;
  if (result.kind == Kind::kOther) return false;
  if (result.kind == Kind::kFailed) {
    if (entry && entry.isDirectory()) {
      fail(entry.node(), result.failure.code);
    } else {
      report(result.failure);
    }
    return true;
  }

  const bool isDirectory = result.kind == Kind::kDirectory;
  if (entry && (result.kind == Kind::kAbsent || entry.isDirectory() != isDirectory)) {
    if (!isOverdue) return false;
    remove(parent, std::exchange(entry, Entry()), IN_DELETE, Batch::kSynthetic);
  }
  if (!entry) {
    // Its absence, too, may be newer than the events applied so far.
    parent->listedInPass = pass_;
    if (result.kind != Kind::kAbsent) addFound(parent, name, result.flags, std::move(result.node));
  } else if (isDirectory) {
    merge(entry.node(), std::move(result.node));
  } else if (entry.has(Entry::kUninspected | Entry::kHasWriter)) {
    const bool isStillOpen = entry.has(result.flags & Entry::kHasWriter);
    // What a `close_write` says of a file that may be another, a `create` says of a symlink.
    if (entry.has(Entry::kTouched) && (result.flags & Entry::kSpecial)) {
      emit(parent, name, IN_CREATE, eventFlags(result.flags) | Batch::kSynthetic);
    }
    entry.clear(Entry::kUninspected | Entry::kSpecial | Entry::kHasWriter | Entry::kTouched);
    entry.set(result.flags);
    if (!isStillOpen) emitChanged(parent, name, result.flags | Entry::kUninspected);
    parent->listedInPass = pass_;
  }
  return true;
}

void Tree::addFound(Node* parent, std::string_view name, uint8_t flags, NodePtr node) {
  if (node && !settings_.autoAdd) node = std::make_unique<Node>(parent, name, State::kSkipped);
  if (node) node->parent = parent;
  const Entry entry =
      parent->entries.add(name, flags & (Entry::kSpecial | Entry::kHasWriter), std::move(node));
  emitFound(parent, name, entry.flags());
  if (entry.isDirectory()) adopt(entry.node());
}

// Makes a scanned subtree, already linked to its parent, part of the tree.
void Tree::adopt(Node* top) {
  mayHaveMissedEvents_ = true;
  ++layout_;
  forEachNode(top, [this](Node* node) {
    node->listedInPass = pass_;
    if (node->isArmed()) watches_.bind(*node);
    if (node->state == State::kUnarmed) check(node);
    if (node->state != State::kFailed) return;
    forEachNode(node, [&](Node* below) {
      watchesRefused_ += below != node && below->state != State::kSkipped;
    });
    node->clear();
    fail(node, std::exchange(node->error, 0));
  });
  emitAllBelow(top);
}

void Tree::fail(Node* node, int code) {
  if (!node->isArmed()) {
    node->state = State::kFailed;
    failed_.insert(node);
  }
  watchesRefused_ += code == ENOSPC;
  if (std::exchange(node->error, static_cast<uint16_t>(code)) == code) return;
  Root& root = rootOf(node);
  const Failure failure{code, code == ENOSPC ? "inotify_add_watch" : "scandir", pathOf(node)};
  const bool isOutOfMeans = code == ENOSPC || code == EMFILE || code == ENFILE || code == ETIME;
  if (!root.isEstablished && (isOutOfMeans || node->root)) {
    if (!root.failure) root.failure = Failure{code, failure.syscall, root.path};
  } else if (code != ENOSPC) {
    report(failure);
  } else if (firstRefused_.empty()) {
    firstRefused_ = failure.path;
  }
}

void Tree::endPass() {
  const size_t refused = std::exchange(watchesRefused_, 0) + anchorsRefused_.size();
  anchorsRefused_.clear();
  if (refused > 0) watchesNeeded_ = watches_.size() + refused;
  if (!firstRefused_.empty())
    report({ENOSPC, "inotify_add_watch", std::exchange(firstRefused_, {})});
}

// Both stand for the same name.
void Tree::merge(Node* top, NodePtr foundTop) {
  std::vector<std::pair<Node*, NodePtr>> pairs;
  pairs.emplace_back(top, std::move(foundTop));
  while (!pairs.empty()) {
    auto [known, found] = std::move(pairs.back());
    pairs.pop_back();
    if (known->state == State::kSkipped &&
        (found->state == State::kSkipped || !settings_.autoAdd)) {
      continue;
    }
    if (found->state == State::kFailed && found->error != ENOSPC) {
      fail(known, found->error);
    } else if (known->isArmed() && known->wd == found->wd) {
      mergeEntries(known, *found, pairs);
    } else {
      replace(known, std::move(found));
    }
  }
}

void Tree::replace(Node* known, NodePtr found) {
  // A directory that is ignored from now on goes with no event, and one that was not yet entered
  // has nothing to compare.
  if (known->isArmed() && found->state != State::kSkipped) {
    emit(known, {}, IN_DELETE, Batch::kDirectory | Batch::kSynthetic);
    emit(known, {}, IN_CREATE, Batch::kDirectory | Batch::kSynthetic);
  }
  const bool failsAgain = found->state == State::kFailed && found->error == known->error;
  const bool wasRefused = !firstRefused_.empty();
  Node* node = found.get();
  node->parent = known->parent;
  node->root = known->root;
  release(known->root ? std::exchange(known->root->node, std::move(found))
                      : known->parent->entries.find(known->name).exchangeNode(std::move(found)));
  adopt(node);
  if (failsAgain && !wasRefused) firstRefused_.clear();
}

void Tree::mergeEntries(Node* known, Node& found, std::vector<std::pair<Node*, NodePtr>>& deeper) {
  known->listedInPass = pass_;
  known->error = 0;
  known->access = found.access;
  std::vector<std::string> gone;
  known->entries.forEach([&](Entry entry) {
    const Entry now = found.entries.find(entry.name());
    if (!now || now.isDirectory() != entry.isDirectory()) gone.emplace_back(entry.name());
  });
  for (const std::string& name : gone) {
    remove(known, known->entries.find(name), IN_DELETE, Batch::kSynthetic);
  }
  found.entries.forEach([&](Entry now) {
    NodePtr node = now.exchangeNode(nullptr);
    Entry entry = known->entries.find(now.name());
    if (!entry) return addFound(known, now.name(), now.flags(), std::move(node));
    constexpr uint8_t kOwed = Entry::kOpen | Entry::kUninspected | Entry::kHasWriter;
    // A symlink never changes: one with a new stamp may be another, with another target.
    if (now.has(Entry::kSpecial) && (now.has(Entry::kWritten) || entry.has(Entry::kTouched))) {
      emit(known, now.name(), IN_CREATE, eventFlags(now.flags()) | Batch::kSynthetic);
    }
    emitChanged(known, now.name(),
                now.flags() | hiddenTouch(entry.node(), node.get(), now.flags()) |
                    (entry.has(kOwed) ? Entry::kOpen : 0));
    entry.clear(kOwed | Entry::kSpecial | Entry::kTouched);
    entry.set(now.flags() & (Entry::kSpecial | Entry::kHasWriter));
    if (node) deeper.emplace_back(entry.node(), std::move(node));
  });
}

}  // namespace hoststate::watch::events
