// Merging scan results into the tree, and reporting the difference.
#include "watch/events/tree.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;
using State = Node::State;

// How long a check waits for an event to explain why the disk differs.
constexpr auto kExplainingEventWait = std::chrono::milliseconds(30);
constexpr auto kRetryTime = std::chrono::milliseconds(2);
constexpr auto kLinkedWriterPause = std::chrono::milliseconds(500);
constexpr uint32_t kFewestDeferrals = 3;
// How much longer than its pause a poll is taken to need.
constexpr Stamp kPollSlack = 5 * kSecond;

// Whether a scan of the directory could not tell what is at the name.
bool isUnknown(const Node& found, std::string_view name) {
  if (!found.info || !found.info->extra) return false;
  const auto isAbout = [name](const auto& detail) { return detail.first == name; };
  const ScanInfo::Details& details = *found.info->extra;
  return std::any_of(details.handOvers.begin(), details.handOvers.end(), isAbout) ||
         std::any_of(details.failures.begin(), details.failures.end(), isAbout);
}

}  // namespace

Scan::Task Tree::taskFor(Node* parent) {
  Scan::Task task;
  if (!parent) return task;
  task.path = pathOf(parent);
  task.realPath = realPathOf(parent);
  task.watch = parent->wd;
  if (parent->info) task.inherited = parent->info->inherited;
  return task;
}

Lookup Tree::lookupFor(Node* parent, const std::string& name, const Check& check, bool isPolled) {
  const Root& root = parent ? rootOf(parent) : *findRoot(name);
  const Entry entry = parent ? parent->entries.find(name) : Entry();
  const Node* node = !parent ? root.node.get() : entry ? entry.node() : nullptr;
  Lookup lookup;
  lookup.isNewDirectory = check.isNewDirectory;
  lookup.knownWd = node ? node->wd : -1;
  lookup.changedSince = parent ? check.changedSince : root.lostSince;
  lookup.listIfSame = check.isDeep || lookup.changedSince != kNoStamp;
  lookup.listIfOther = !entry || check.isOverdue || isPolled || (node && node->wd < 0);
  lookup.enter =
      !parent || (settings_.scope.recursive && (settings_.autoAdd || !root.isEstablished ||
                                                (node && node->state != State::kSkipped)));

  // A probe opens the file, which would be an event of its own for whoever watches reads.
  const bool probes = (settings_.wanted & IN_CLOSE_WRITE) && !(settings_.wanted & kReadEvents) &&
                      (root.isEstablished || settings_.initial);
  if (!probes || (check.isDeep && node && node->wd >= 0 && lookup.changedSince == kNoStamp))
    return lookup;
  lookup.probeSince = lookup.changedSince != kNoStamp ? lookup.changedSince : 0;
  if (node && node->isPolled && (parent || (root.flags & Entry::kDirectory))) {
    const Stamp pause = std::chrono::nanoseconds(settings_.pollEvery).count();
    lookup.probeSince = readClock() - 2 * pause - kPollSlack;
  }
  return lookup;
}

void Tree::applyResult(const Place& place, Check applied, Lookup& lookup) {
  ScanResult& result = lookup.result;
  checks_.erase(place.directory, place.name);
  applying_ = std::move(applied);
  applying_.changedSince = lookup.changedSince;
  round_ = applying_.round;
  if (result.kind == Kind::kHandOver) {
    handOver(place, result.otherMount);
  } else if (result.kind == Kind::kUnreachable) {
    defer(place, true);
  } else if (!place.directory) {
    applyRootResult(*findRoot(place.name), result);
  } else if (!applyChildResult(place, result)) {
    defer(place, false);
  }
  // The cause that came during the scan may be what made it deep.
  if (applying_.againRound != 0)
    checks_.add(place.directory, place.name, applying_.againRound).isDeep |= applying_.isDeep;
  round_ = lastRound_;
  released_.clear();
}

void Tree::defer(const Place& place, bool isUnreachable) {
  const Time now = Clock::now();
  Check deferred = applying_;
  if (deferred.deferrals++ == 0) deferred.firstDeferredAt = now;
  if (deferred.deferrals >= kFewestDeferrals &&
      now >= deferred.firstDeferredAt + kExplainingEventWait) {
    deferred.isOverdue = true;
    if (isUnreachable && place.directory) check(place.directory).isOverdue = true;
  }
  deferred.scan = 0;
  deferred.isParked = false;
  deferred.dueAt = now + kRetryTime * std::min<uint32_t>(deferred.deferrals, 500);
  check(place.directory, place.name) = deferred;
}

// The rest of the check that is being applied is another lane's.
void Tree::handOver(const Place& place, const std::string& mount) {
  Check& rest = check(place.directory, place.name);
  rest.lane = mount;
  rest.isOverdue = true;
  rest.isDeep |= applying_.isDeep;
  rest.changedSince = std::min(rest.changedSince, applying_.changedSince);
}

// Returns false if the disk contradicts the tree and an event may still explain it.
bool Tree::applyChildResult(const Place& place, ScanResult& result) {
  const auto& [parent, name] = place;
  Entry entry = parent->entries.find(name);
  if (result.kind == Kind::kOther) return false;
  if (result.kind == Kind::kFailed && entry && entry.isDirectory()) {
    fail(entry.node(), result.failure->code);
    return true;
  }
  if (result.failure) reportOnce(*result.failure);
  if (result.kind == Kind::kFailed) return true;

  const bool isAbsent = result.kind == Kind::kAbsent || result.kind == Kind::kIgnored;
  const bool isDirectory = result.kind == Kind::kDirectory || result.kind == Kind::kSame;
  if (entry && (isAbsent || entry.isDirectory() != isDirectory)) {
    const bool needsNoEvent = result.route || result.kind == Kind::kIgnored || parent->isPolled;
    if (!applying_.isOverdue && !needsNoEvent) return false;
    remove(parent, std::exchange(entry, Entry()), IN_DELETE, Batch::kSynthetic);
  }
  if (result.kind == Kind::kSame && result.route && entry && entry.node()->isLink())
    entry.node()->info->extra->realPath = result.route->realPath;
  watches_.dropRoute(parent, name);
  if (result.route) watches_.setRoute(place, {std::move(*result.route)});
  if (result.kind == Kind::kSame) return true;
  if (!entry) {
    // Its absence, too, may be newer than the events applied so far.
    parent->listedInPass = pass_;
    if (!isAbsent) addFound(parent, name, result.flags, std::move(result.node), result.fingerprint);
  } else if (isDirectory) {
    merge(entry.node(), std::move(result.node));
  } else {
    applyFileResult(parent, entry, result);
  }
  return true;
}

void Tree::applyLinkedResult(Node* parent, Entry entry, const ScanResult& result) {
  if (result.hasContents && (result.flags & Entry::kHasWriter)) {
    // Its close will make no event.
    checks_.add(parent, entry.name(), Check::kUnawaited).dueAt = Clock::now() + kLinkedWriterPause;
    created_.emplace_back(parent->wd, entry.name());
    return;
  }
  entry.clear(Entry::kWritten | (result.hasContents ? Entry::kOpen : 0));
  if (result.hasContents) entry.set(Entry::kUninspected);
}

void Tree::applyFileResult(Node* parent, Entry entry, const ScanResult& result) {
  const uint8_t flags = result.flags | changeBetween(entry.fingerprint(), result.fingerprint);
  entry = parent->entries.setFingerprint(entry, result.fingerprint);
  if (entry.mayBeLinked()) applyLinkedResult(parent, entry, result);
  const bool isClosePending = entry.has(Entry::kUninspected | Entry::kHasWriter);
  if (!isClosePending && !(flags & (Entry::kWritten | Entry::kTouched))) return;
  const bool isStillOpen = entry.has(flags & Entry::kHasWriter) && !(flags & Entry::kWritten);
  // What a `close_write` says of a file that may be another, a `create` says of a symlink.
  if ((entry.has(Entry::kTouched) || (flags & Entry::kWritten)) && (flags & Entry::kSpecial))
    emit(parent, entry.name(), IN_CREATE, eventFlags(flags) | Batch::kSynthetic);
  entry.clear(Entry::kUninspected | Entry::kSpecial | Entry::kHasWriter | Entry::kTouched);
  entry.set(flags & (Entry::kSpecial | Entry::kHasWriter));
  if (!isStillOpen)
    emitChanged(parent, entry.name(), flags | (isClosePending ? Entry::kUninspected : 0));
  parent->listedInPass = pass_;
}

void Tree::addFound(Node* parent, std::string_view name, uint8_t flags, NodePtr node,
                    uint64_t fingerprint) {
  if (node && !settings_.autoAdd && rootOf(parent).isEstablished)
    node = std::make_unique<Node>(parent, name, State::kSkipped);
  if (node) node->parent = parent;
  const Entry entry = parent->entries.add(name, flags & (Entry::kSpecial | Entry::kHasWriter),
                                          std::move(node), fingerprint);
  emitFound(parent, name, entry.flags());
  if (entry.isDirectory()) adopt(entry.node());
}

void Tree::takeDetails(Node* node) {
  if (!node->info || !node->info->extra) return;
  ScanInfo::Details& details = *node->info->extra;
  for (auto& [name, route] : std::exchange(details.routes, {}))
    watches_.setRoute({node, name}, {std::move(route)});
  for (const auto& [name, mount] : std::exchange(details.handOvers, {}))
    handOver({node, name}, mount);
  for (const auto& [name, failure] : std::exchange(details.failures, {})) reportOnce(failure);
}

// Makes a scanned subtree, already linked to its parent, part of the tree.
void Tree::adopt(Node* top) {
  mayHaveMissedEvents_ = true;
  ++layout_;
  forEachNode(top, [this](Node* node) {
    node->listedInPass = pass_;
    if (node->wd >= 0) watches_.bind(node->wd, *node);
    if (node->isPolled && !(node->parent && node->parent->isPolled)) polled_.insert(node);
    if (node->isArmed()) takeDetails(node);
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
  Failure failure{code, code == ENOSPC ? "inotify_add_watch" : "scandir", pathOf(node)};
  const bool isOutOfMeans = code == ENOSPC || code == EMFILE || code == ENFILE || code == ETIME;
  if (!root.isEstablished && (isOutOfMeans || node->root)) {
    failure.path = root.path;
    if (!root.failure) root.failure = failure;
  } else if (code != ENOSPC) {
    report(failure);
  } else if (firstRefused_.empty()) {
    firstRefused_ = failure.path;
  }
}

void Tree::endPass() {
  const size_t refused = std::exchange(watchesRefused_, 0) + anchorsRefused_.size();
  anchorsRefused_.clear();
  if (refused > 0) watchesNeeded_ = watches_.watches() + refused;
  if (!firstRefused_.empty())
    report({ENOSPC, "inotify_add_watch", std::exchange(firstRefused_, {})});
}

// Both stand for the same name.
void Tree::merge(Node* top, NodePtr foundTop) {
  Pairs pairs;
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
    } else if (found->state == State::kUnarmed && known->isPolled) {
      check(known);
    } else if (known->isArmed() && found->isArmed() &&
               (known->wd == found->wd || known->isPolled)) {
      const bool hasMissedEvents = known->isPolled || applying_.changedSince != kNoStamp;
      hasMissedEvents ? mergeEntries(known, *found, pairs) : checkDifferences(known, *found, pairs);
      known->info = std::move(found->info);
      ++layout_;
      watches_.dropRoutesIn(known);
      takeDetails(known);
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

void Tree::mergeEntries(Node* known, Node& found, Pairs& deeper) {
  known->listedInPass = pass_;
  known->error = 0;
  known->access = found.access;
  std::vector<std::string> gone;
  known->entries.forEach([&](Entry entry) {
    const Entry now = found.entries.find(entry.name());
    if (now ? now.isDirectory() != entry.isDirectory() : !isUnknown(found, entry.name()))
      gone.emplace_back(entry.name());
  });
  for (const std::string& name : gone) {
    remove(known, known->entries.find(name), IN_DELETE, Batch::kSynthetic);
  }
  const bool gainsWatch = known->isPolled && !found.isPolled;
  if (gainsWatch) {
    polled_.erase(known);
    known->isPolled = false;
    watches_.bind(known->wd = found.wd, *known);
  }
  found.entries.forEach([&](Entry now) {
    NodePtr node = now.exchangeNode(nullptr);
    const Entry entry = known->entries.find(now.name());
    if (!entry) return addFound(known, now.name(), now.flags(), std::move(node), now.fingerprint());
    mergeEntry(known, entry, now, node.get());
    if (gainsWatch && node && entry.node()->isPolled) polled_.insert(entry.node());
    if (node) deeper.emplace_back(entry.node(), std::move(node));
  });
}

void Tree::mergeEntry(Node* known, Entry entry, Entry now, const Node* found) {
  constexpr uint8_t kClosePending = Entry::kOpen | Entry::kUninspected | Entry::kHasWriter;
  uint8_t flags = now.flags() | changeBetween(entry.fingerprint(), now.fingerprint());
  flags |= hiddenTouch(entry.node(), found, flags);
  entry = known->entries.setFingerprint(entry, now.fingerprint());
  if (known->isPolled && !(flags & Entry::kWritten)) {
    emitChanged(known, now.name(), flags & ~Entry::kHasWriter);
    // A poll probes only the files that changed lately.
    if (entry.has(Entry::kHasWriter) && !now.has(Entry::kHasWriter)) check(known, now.name());
    return;
  }
  // A symlink never changes: one with a new stamp may be another, with another target.
  if (now.has(Entry::kSpecial) && ((flags & Entry::kWritten) || entry.has(Entry::kTouched))) {
    emit(known, now.name(), IN_CREATE, eventFlags(flags) | Batch::kSynthetic);
  }
  emitChanged(known, now.name(), flags | (entry.has(kClosePending) ? Entry::kOpen : 0));
  entry.clear(kClosePending | Entry::kWritten | Entry::kSpecial | Entry::kTouched);
  entry.set(flags & (Entry::kSpecial | Entry::kHasWriter));
}

// No event was lost, so a difference is either due to new rules, or has an event to come.
void Tree::checkDifferences(Node* known, Node& found, Pairs& deeper) {
  known->entries.forEach([&](Entry entry) {
    if (!found.entries.find(entry.name())) check(known, entry.name());
  });
  found.entries.forEach([&](Entry now) {
    const Entry entry = known->entries.find(now.name());
    Node* before = entry ? entry.node() : nullptr;
    if (before && now.node() && before->state == now.node()->state &&
        before->wd == now.node()->wd) {
      if (before->isArmed()) deeper.emplace_back(before, now.exchangeNode(nullptr));
    } else if (!entry || before || now.node() || entry.fingerprint() != now.fingerprint()) {
      check(known, now.name()).isDeep = true;
    }
  });
}

}  // namespace hoststate::watch::events
