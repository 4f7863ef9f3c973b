#pragma once

#include <set>
#include <unordered_set>

#include "watch/batch.h"
#include "watch/events/checks.h"
#include "watch/events/name_scan.h"
#include "watch/inotify/event_buffer.h"
#include "watch/scan/mount_points.h"
#include "watch/scan/watch_table.h"

namespace hoststate::watch::events {

struct Root {
  // The kernel sends no event for a removed directory for as long as a process is inside it. Only
  // an empty one can be removed.
  bool isEmpty() const { return node && node->entries.empty(); }

  std::string path;
  const Route* route = nullptr;  // in the table of watches
  NodePtr node;                  // null while nothing is there
  uint8_t flags = 0;             // as of an `Entry`
  uint64_t fingerprint = 0;
  int claims = 0;  // requests that are adding it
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
// scan and the merging of its result. So for each name, either no event came and the listing
// holds, or the last event decides. What events leave open gets a check: which inode a directory's
// name leads to, and whether two moves were one exchange.
class Tree {
 public:
  using Watches = WatchTable<Node, Place>;

  Tree(const Settings& settings, std::shared_ptr<WatchSource> source)
      : settings_(settings), watches_(std::move(source)) {}

  Batch& output() { return output_; }
  Watches& watches() { return watches_; }
  Checks& checks() { return checks_; }
  MountPoints& mounts() { return mounts_; }
  uint64_t nextRound() { return round_ = ++lastRound_; }

  // tree.cc
  std::string realPathOf(const Node* node);
  void checkCreated(bool isSync);
  void reportStall(const std::string& path);

  // roots.cc
  Root* findRoot(std::string_view path);
  Root& addRoot(const std::string& path);
  void establish(Root& root);
  void removeRoot(Root& root);
  // Fails the root of this name with ETIME, and returns true, if it is still being added.
  bool failOpening(Node* parent, const std::string& name);
  // Those with a mount in them that has yet to be scanned.
  std::unordered_set<const Root*> incompleteRoots();
  std::vector<std::string> watched();
  // Of the roots at, above or below these paths, or of all.
  void rescan(const std::vector<std::string>& paths);
  void checkMountPoint(const std::string& point);
  // Checks all that can change without an event.
  void checkUnannounced();
  // The same, but only where recent events give a reason.
  void checkWhenIdle();
  bool needsPolling() const;
  void checkPolled();
  void releaseUnusedWatches();

  // events.cc
  void apply(const PairedEvent& change);
  void recoverFromOverflow(Stamp since);
  // No event that is still to come is older than a listing.
  void markCaughtUp() {
    caughtUpWithPass_ = pass_;
    if (checks_.empty()) mayHaveMissedEvents_ = false;
  }

  // scan_results.cc
  Scan::Task taskFor(Node* parent);
  Lookup lookupFor(Node* parent, const std::string& name, const Check& check, bool isPolled);
  void beginPass() { ++pass_; }
  void applyResult(const Place& place, Check check, Lookup& lookup);
  void endPass();
  size_t watchesNeeded() const { return watchesNeeded_; }

  // A directory above a mount was renamed, or may have been.
  bool mayHaveMovedMounts = false;

 private:
  // The last change of names in a directory, if it was a move into it.
  struct Arrival {
    uint32_t name = 0;    // a hash
    uint32_t origin = 0;  // a hash, or 0 for somewhere unwatched
    bool replaced = false;
  };

  // tree.cc
  const std::string& pathOf(const Node* node);
  Root& rootOf(const Node* node);
  bool emitsEvents(Root& root);
  bool isShadowed(const Root& root);
  void emit(const Node* node, std::string_view name, uint32_t event, uint8_t flags);
  void emitFound(const Node* node, std::string_view name, uint8_t entryFlags);
  void emitChanged(const Node* node, std::string_view name, uint8_t entryFlags);
  void noteWriter(const Node* node, std::string_view name);
  void recheckWriters();
  void noteCreated(const Node* parent, Entry entry);
  void emitAllBelow(Node* top);
  void report(Failure failure);
  void reportOnce(const Failure& failure);
  Check& check(Node* parent, std::string_view name);
  Check& check(Node* node);
  void remove(Node* parent, Entry entry, uint32_t event, uint8_t flags);
  void release(NodePtr top);
  void disarm(Node* top);

  // roots.cc
  void noteRemoteMount(const std::string& point);
  void setRoute(Root& root, Route route);
  void dropRootNode(Root& root, uint32_t event, uint8_t flags);
  void checkBelow(const Place& place, std::string_view below, const std::string& point);
  void applyToRoutes(const Event& event);
  void applyToRootRoute(Root& root, const Event& event);
  void applyRootResult(Root& root, ScanResult& result);
  void replaceRootNode(Root& root, ScanResult& result);
  void failRoot(Root& root, const Failure& failure);

  // events.cc
  std::vector<Node*> nodesOf(int wd);
  bool mayBeAhead(const Node* node) const { return node->listedInPass > caughtUpWithPass_; }
  void applyToSelf(Node* node, const Event& event);
  void applyToEntry(Node* node, const Event& event);
  void applyToRules(const Event& event);
  bool isIgnored(const Node* parent, const Event& event);
  bool mayExist(int wd, std::string_view name);
  void applyNameChange(const Event* from, const Event* to);
  Node* takeCounterpart(Node* source, std::vector<Node*>& targets);
  void depart(Node* parent, const Event& event);
  void arrive(Node* parent, const Event& event);
  void removeReplaced(Node* parent, const Event& event);
  bool move(Node* source, const Event& from, Node* target, const Event& to, bool mayBeExchange);
  void followMovedDirectory(Node* node, const std::string& oldPath, const std::string& oldRealPath);

  // scan_results.cc
  bool applyChildResult(const Place& place, ScanResult& result);
  void applyLinkedResult(Node* parent, Entry entry, const ScanResult& result);
  void applyFileResult(Node* parent, Entry entry, const ScanResult& result);
  void defer(const Place& place, bool isUnreachable);
  void handOver(const Place& place, const std::string& mount);
  void addFound(Node* parent, std::string_view name, uint8_t flags, NodePtr node,
                uint64_t fingerprint);
  void takeDetails(Node* node);
  void adopt(Node* top);
  void merge(Node* known, NodePtr found);
  using Pairs = std::vector<std::pair<Node*, NodePtr>>;
  void mergeEntries(Node* known, Node& found, Pairs& deeper);
  void mergeEntry(Node* known, Entry entry, Entry now, const Node* found);
  void checkDifferences(Node* known, Node& found, Pairs& deeper);
  void replace(Node* known, NodePtr found);
  void fail(Node* node, int code);

  const Settings& settings_;
  Batch output_;
  Watches watches_;
  Checks checks_;
  MountPoints mounts_{settings_.mountTable};

  std::map<std::string, Root, std::less<>> roots_;
  std::unordered_set<Root*> unannouncedRoots_;
  std::unordered_set<Root*> emptiedRoots_;
  std::unordered_set<Node*> failed_;
  std::unordered_set<Node*> polled_;  // without those below another
  std::set<std::pair<std::string, int>> reported_;
  std::unordered_map<int, Arrival> arrivals_;         // by watch
  Check applying_;                                    // whose result is being applied
  std::vector<std::pair<int, std::string>> writers_;  // by watch and name
  std::vector<std::pair<int, std::string>> created_;
  // Released nodes live until the event or result is done with, since it may still point to them.
  std::vector<NodePtr> released_;

  uint64_t round_ = 1;
  uint64_t lastRound_ = 1;
  uint32_t pass_ = 0;
  uint32_t caughtUpWithPass_ = 0;
  uint64_t layout_ = 1;  // changes with whatever decides if one root shadows another
  bool mayHaveMissedEvents_ =
      false;  // a directory may have been unarmed when an event to come was made
  bool watchesFreed_ = false;
  bool isAttribUnreported_ = false;  // by the parent of a directory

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
  return isOther && (known->isPolled || (foundFlags & Entry::kWritten)) ? Entry::kTouched : 0;
}

// The flags of an event about an entry with these.
inline uint8_t eventFlags(uint8_t entryFlags) {
  return (entryFlags & Entry::kDirectory ? Batch::kDirectory : 0) |
         (entryFlags & Entry::kSpecial ? Batch::kSpecial : 0);
}

}  // namespace hoststate::watch::events
