// Taking what a survey found into the tree, and reporting the difference.
#include "inotify/orphans.h"
#include "inotify/tree.h"

namespace hoststate::inotify {
namespace {

using Kind = Finding::Kind;
using State = Node::State;

// How long a check waits for an event to explain why the disk differs.
constexpr auto kRipeningTime = std::chrono::milliseconds(30);
constexpr auto kRetryTime = std::chrono::milliseconds(2);
constexpr uint32_t kFewestDeferrals = 3;

}  // namespace

Task Tree::taskFor(Node* parent, const std::string& name, const Check& check) {
  Task task;
  if (!parent) {
    const Root& root = *findRoot(name);
    task.path = name;
    task.knownWd = root.node ? root.node->wd : -1;
    task.changedSince = root.lostSince;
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
  task.knownWd = node ? node->wd : -1;
  task.enter = settings_.recursive && (settings_.autoAdd || (node && !isSkipped));
  task.listIfOther = check.isRipe || !entry || (node && !node->isArmed());
  if (check.isOnlyForFilter) task.wasSkipped = isSkipped && task.enter;
  return task;
}

void Tree::takeIn(const Ticket& ticket, Finding& finding) {
  const Check* listed = checks_.find(ticket.parent, ticket.name);
  if (!listed || listed->task != ticket.task) return;
  const Check check = *listed;
  checks_.erase(ticket.parent, ticket.name);
  round_ = check.round;
  if (finding.kind == Kind::kUnreachable) {
    defer(ticket, check, true);
  } else if (!ticket.parent) {
    takeInRoot(*findRoot(ticket.name), finding);
  } else if (!takeInChild(ticket.parent, ticket.name, check.isRipe, finding)) {
    defer(ticket, check, false);
  }
  round_ = lastRound_;
  released_.clear();
}

void Tree::defer(const Ticket& ticket, Check deferred, bool isUnreachable) {
  const Time now = Clock::now();
  if (deferred.deferrals++ == 0) deferred.firstDeferredAt = now;
  if (deferred.deferrals >= kFewestDeferrals && now >= deferred.firstDeferredAt + kRipeningTime) {
    deferred.isRipe = true;
    if (isUnreachable && ticket.parent) check(ticket.parent).isRipe = true;
  }
  deferred.task = 0;
  deferred.dueAt = now + kRetryTime * std::min<uint32_t>(deferred.deferrals, 500);
  check(ticket.parent, ticket.name) = deferred;
}

// Returns false if the disk contradicts the tree and the check is not ripe.
bool Tree::takeInChild(Node* parent, const std::string& name, bool isRipe, Finding& finding) {
  Entry entry = parent->entries.find(name);
  if (finding.kind == Kind::kSame) return true;
  if (finding.kind == Kind::kOther) return false;
  if (finding.kind == Kind::kFailed) {
    if (entry && entry.isDirectory()) {
      fail(entry.node(), finding.failure.code);
    } else {
      report(finding.failure);
    }
    return true;
  }

  const bool isDirectory = finding.kind == Kind::kDirectory;
  if (entry && (finding.kind == Kind::kAbsent || entry.isDirectory() != isDirectory)) {
    if (!isRipe) return false;
    remove(parent, std::exchange(entry, Entry()), IN_DELETE, Batch::kSynthetic);
  }
  if (!entry) {
    // That it is absent is news from ahead of the events too.
    parent->listedInPass = pass_;
    if (finding.kind != Kind::kAbsent)
      addFound(parent, name, finding.flags, std::move(finding.node));
  } else if (isDirectory) {
    merge(entry.node(), std::move(finding.node));
  } else if (entry.has(Entry::kUninspected)) {
    entry.clear(Entry::kUninspected | Entry::kSpecial);
    entry.set(finding.flags);
    emitChanged(parent, name, finding.flags | Entry::kUninspected);
    parent->listedInPass = pass_;
  }
  return true;
}

void Tree::addFound(Node* parent, std::string_view name, uint8_t flags, NodePtr node) {
  if (node && !settings_.autoAdd) node = std::make_unique<Node>(parent, name, State::kSkipped);
  if (node) node->parent = parent;
  const Entry entry = parent->entries.add(name, flags & Entry::kSpecial, std::move(node));
  emitFound(parent, name, entry.flags());
  if (entry.isDirectory()) adopt(entry.node());
}

// Makes a scanned subtree, already linked to its parent, part of the tree.
void Tree::adopt(Node* top) {
  hadBlindSpot_ = true;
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
  // A directory that is ignored from now on goes without a word, and one not yet entered is no
  // news.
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
    constexpr uint8_t kOwed = Entry::kOpen | Entry::kUninspected;
    emitChanged(known, now.name(), now.flags() | (entry.flags() & kOwed));
    entry.clear(kOwed | Entry::kSpecial);
    entry.set(now.flags() & Entry::kSpecial);
    if (node) deeper.emplace_back(entry.node(), std::move(node));
  });
}

}  // namespace hoststate::inotify
