#pragma once

#include <set>

#include "watch/events/checks.h"
#include "watch/events/scan_job.h"
#include "watch/events/watches.h"
#include "watch/inotify/event_buffer.h"
#include "watch/scan/mount_points.h"

namespace hoststate::watch::events {

struct Root {
  std::string path;
  Route route;
  NodePtr node;       // null while nothing is there
  uint8_t flags = 0;  // as of an `Entry`
  int claims = 0;     // requests that are adding it
  bool isScanned = false;
  bool isEstablished = false;  // it emits no events until then
  std::optional<Failure> failure;
  uint32_t arrivedBy = 0;      // the event by which its name came back
  bool mayHavePassed = false;  // a name on its way was removed while nothing was known to be there
  Stamp lostSince = kNoStamp;
  Stamp scannedAt = readClock();  // when it was added, or last rescanned
  uint64_t shadowKnownAt = 0;
  bool isShadowed = false;
};

// What the consumer has been told is on the disk. Every change to it is an event, so it is right
// exactly when the consumer's replay is. It never touches a watched filesystem: it lists checks,
// and merges their scan results.
//
// Why it converges: a directory is watched before it is listed, and no event is applied between a
// look and the merging of its result. So for each name, either no event came and the listing
// holds, or the last event decides. What events leave open gets a check: which inode a directory's
// name leads to, and whether two moves were one exchange.
class Tree {
 public:
  // Where a task came from.
  struct TaskOrigin {
    Node* parent;
    std::string name;
    uint64_t task;
  };

  Tree(const Settings& settings, int inotify) : settings_(settings), watches_(inotify) {}

  Batch& output() { return output_; }
  Watches& watches() { return watches_; }
  Checks& checks() { return checks_; }
  MountPoints& mounts() { return mounts_; }
  uint64_t nextRound() { return round_ = ++lastRound_; }

  // roots.cc
  Root* findRoot(std::string_view path);
  Root& addRoot(const std::string& path);
  void establish(Root& root);
  void removeRoot(Root& root);
  std::vector<std::string> watched();
  // Of the roots at, above or below these paths, or of all.
  void rescan(const std::vector<std::string>& paths);
  void checkMountPoint(const std::string& point);
  // Looks again at all that can change without an event.
  void checkUnannounced();
  // The same, but only where recent events give a reason.
  void checkWhenIdle();
  void releaseUnusedWatches();

  // events.cc
  void apply(const PairedEvent& change);
  void recoverFromOverflow(Stamp since);
  // No event that is still to come is older than a listing.
  void markCaughtUp() {
    caughtUpWithPass_ = pass_;
    if (checks_.empty()) mayHaveMissedEvents_ = false;
  }
  bool takeMountsMoved() { return std::exchange(mountsMoved_, false); }

  // scan_results.cc
  Task taskFor(Node* parent, const std::string& name, const Check& check);
  void beginPass() { ++pass_; }
  void applyResult(const TaskOrigin& origin, ScanResult& result);
  void endPass();
  size_t watchesNeeded() const { return watchesNeeded_; }

 private:
  // tree.cc
  const std::string& pathOf(const Node* node);
  std::string realPathOf(const Node* node);
  Root& rootOf(const Node* node);
  bool emitsEvents(Root& root);
  bool isShadowed(const Root& root);
  void emit(const Node* node, std::string_view name, uint32_t event, uint8_t flags);
  void emitFound(const Node* node, std::string_view name, uint8_t entryFlags);
  void emitChanged(const Node* node, std::string_view name, uint8_t entryFlags);
  void noteWriter(const Node* node, std::string_view name);
  void recheckWriters();
  void emitAllBelow(Node* top);
  void report(Failure failure);
  Check& check(Node* parent, std::string_view name);
  Check& check(Node* node);
  void remove(Node* parent, Entry entry, uint32_t event, uint8_t flags);
  void release(NodePtr top);
  void disarm(Node* top);

  // roots.cc
  void noteRemoteMount(const std::string& point);
  void setRoute(Root& root, Route route);
  void dropRootNode(Root& root, uint32_t event, uint8_t flags);
  void applyToAnchors(const Event& event);
  void applyRootResult(Root& root, ScanResult& result);
  void replaceRootNode(Root& root, ScanResult& result);
  void failRoot(Root& root, const Failure& failure);

  // events.cc
  std::vector<Node*> nodesOf(int wd);
  bool mayBeAhead(const Node* node) const { return node->listedInPass > caughtUpWithPass_; }
  void applyToSelf(Node* node, const Event& event);
  void applyToEntry(Node* node, const Event& event);
  bool mayExist(const Watches::Watch& watch, std::string_view name);
  void applyNameChange(const Event* from, const Event* to);
  Node* takeCounterpart(Node* source, std::vector<Node*>& targets);
  void depart(Node* parent, const Event& event);
  void arrive(Node* parent, const Event& event);
  void removeReplaced(Node* parent, const Event& event);
  bool move(Node* source, const Event& from, Node* target, const Event& to, bool mayBeExchange);
  void followMovedDirectory(Node* node, const std::string& oldPath, const std::string& oldRealPath);

  // scan_results.cc
  bool applyChildResult(Node* parent, const std::string& name, bool isOverdue, ScanResult& result);
  void defer(const TaskOrigin& origin, Check check, bool isUnreachable);
  void addFound(Node* parent, std::string_view name, uint8_t flags, NodePtr node);
  void adopt(Node* top);
  void merge(Node* known, NodePtr found);
  void mergeEntries(Node* known, Node& found, std::vector<std::pair<Node*, NodePtr>>& deeper);
  void replace(Node* known, NodePtr found);
  void fail(Node* node, int code);

  const Settings& settings_;
  Batch output_;
  Watches watches_;
  Checks checks_;
  MountPoints mounts_;

  std::map<std::string, Root, std::less<>> roots_;
  std::unordered_map<std::string, std::unordered_set<Root*>> rootsByStep_;
  std::unordered_map<std::string, std::unordered_set<Root*>> rootsByRealPath_;
  std::unordered_set<Root*> unannouncedRoots_;
  std::unordered_set<Root*> emptiedRoots_;
  std::unordered_set<Node*> failed_;
  std::vector<std::pair<int, std::string>> writers_;  // by watch and name
  // Released nodes live until the event or result is done with, since it may still point to them.
  std::vector<NodePtr> released_;

  uint64_t round_ = 1;
  uint64_t lastRound_ = 1;
  uint32_t pass_ = 0;
  uint32_t caughtUpWithPass_ = 0;
  uint64_t layout_ = 1;  // changes with whatever decides if one root shadows another
  bool mayHaveMissedEvents_ =
      false;  // a directory may have been unarmed when an event to come was made
  bool mountsMoved_ = false;
  bool watchesFreed_ = false;

  // What the watch limit refused in this pass.
  size_t watchesRefused_ = 0;
  std::set<std::string> anchorsRefused_;
  std::string firstRefused_;
  size_t watchesNeeded_ = 0;

  const Node* cachedNode_ = nullptr;
  Root* cachedRoot_ = nullptr;
  std::string cachedPath_;
  std::string scratch_;
};

// A name that came or went in a directory leaves stamps that hide a chmod before it.
inline uint8_t hiddenTouch(const Node* known, const Node* found, uint8_t foundFlags) {
  const bool isOther = found && known->wd == found->wd && known->access != found->access;
  return isOther && (foundFlags & Entry::kWritten) ? Entry::kTouched : 0;
}

// The flags of an event about an entry with these.
inline uint8_t eventFlags(uint8_t entryFlags) {
  return (entryFlags & Entry::kDirectory ? Batch::kDirectory : 0) |
         (entryFlags & Entry::kSpecial ? Batch::kSpecial : 0);
}

}  // namespace hoststate::watch::events
