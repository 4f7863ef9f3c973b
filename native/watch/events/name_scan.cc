#include "watch/events/name_scan.h"

#include <dirent.h>

#include "watch/scan/directory.h"

namespace hoststate::watch::events {
namespace {

using Kind = ScanResult::Kind;
using State = Node::State;

constexpr size_t kDirectoriesPerDrain = 8;
constexpr Stamp kRecentWrite = 60 * kSecond;
// Some filesystems round stamps down to one second or two.
constexpr Stamp kCoarsestTick = 2 * kSecond;

uint64_t hashOf(std::initializer_list<uint64_t> values) {
  uint64_t hash = 0;
  for (const uint64_t value : values) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

bool isCoarse(const Stats& stats) { return stats.ctime % kSecond == 0; }

// 32 bits for the contents, 16 for the mode and owner, and 16 for the ctime. Never 0.
uint64_t fingerprintOf(const Stats& stats) {
  // A write may leave a coarse stamp as it is, so the file counts as changed once that is old.
  const bool isRacy = isCoarse(stats) && std::abs(readClock() - stats.ctime) <= kCoarsestTick;
  return (hashOf({stats.inode, uint64_t(stats.size), uint64_t(stats.mtime), isRacy}) | 1) << 32 |
         (hashOf({stats.mode, stats.uid, stats.gid}) & 0xffff) << 16 |
         (hashOf({uint64_t(stats.ctime)}) & 0xffff);
}

bool isNewer(const Stats& stats, Stamp since) {
  return stats.ctime >= since - (isCoarse(stats) ? kCoarsestTick : 0);
}

class NameBuilder final : public TreeBuilder {
 public:
  explicit NameBuilder(NameScan& scan) : scan_(scan), settings_(scan.settings) {}

  bool shouldWatch(const Visit& visit) override {
    const Node* parent = nodeOf(visit).parent;
    return !parent || !parent->isPolled;
  }

  bool shouldList(const Listing& listing) override {
    const int wd = listing.info.watch;
    // Past the watch limit it goes on listing, so that the error can say how many are needed.
    if (wd < 0 && wd != -ENOSPC && !isPolled(wd)) return false;
    if (listing.visit->level > 1) return true;
    const Lookup& lookup = lookupOf(*listing.visit, listing.visit->target);
    return isKnown(lookup, wd) ? lookup.listIfSame : lookup.listIfOther || listing.visit->hasRoute;
  }

  Needs begin(Listing& listing) override {
    const Visit& visit = *listing.visit;
    isPolled_ = visit.level == 0 ? !scan_.backend : isPolled(listing.info.watch);
    if (isPolled_) return Needs::kStatsToCompare;
    return visit.level == 0 || lookupOf(visit, visit.target).changedSince != kNoStamp
               ? Needs::kStats
               : Needs::kNames;
  }

  void* add(Listing& listing, Found& found) override {
    Lookup& lookup = lookupOf(*listing.visit, found.target);
    return listing.visit->level == 0 ? addNamed(listing, found, lookup)
                                     : addListed(listing, found, lookup);
  }

  void end(Listing& listing) override {
    if (listing.visit->level == 0) return endTask(listing);
    if ((settings_.wanted & kReadEvents) && ++ended_ % kDirectoriesPerDrain == 0)
      scan_.drainQueue();
    Node& node = nodeOf(*listing.visit);
    if (!listing.isListed) return endUnlisted(listing, node);
    const std::string newest = std::exchange(newestUnprobed_, {}).second;
    if (!newest.empty() && hasWriter(*listing.fd, newest.c_str()).value_or(false))
      entries_.find(newest).set(Entry::kHasWriter);
    if (struct stat status;
        (settings_.wanted & IN_ATTRIB) && fstat(listing.fd->get(), &status) == 0)
      node.access = static_cast<uint32_t>(hashOf({status.st_mode, status.st_uid, status.st_gid}));
    node.entries.takeFrom(entries_);
    ScanInfo& info = listing.info;
    node.wd = std::max(info.watch, -1);
    node.isPolled = isPolled_;
    node.state = State::kArmed;
    if (info.watch < 0 && !isPolled_) fail(node, -info.watch);
    if (info.extra || info.inherited.gitRules || info.inherited.trail)
      node.info = std::make_unique<ScanInfo>(std::move(info));
  }

 private:
  static Node& nodeOf(const Visit& visit) { return *static_cast<Node*>(visit.node); }
  static bool isKnown(const Lookup& lookup, int wd) { return wd >= 0 && wd == lookup.knownWd; }
  static void fail(Node& node, int code) {
    node.state = State::kFailed;
    node.error = static_cast<uint16_t>(code);
  }

  Lookup& lookupOf(const Visit& visit, uint32_t target) {
    return scan_.lookups[visit.task][target];
  }
  bool isPolled(int wd) const {
    return settings_.poll != Poll::kNever && (wd == -ENOSPC || wd == -ENOTSUP);
  }

  static uint8_t flagsOf(const Found& found, Stamp since) {
    const uint8_t kind = found.type == DT_REG || found.type == DT_DIR ? 0 : Entry::kSpecial;
    // It is being moved or removed, and a move must not carry a change away unseen.
    if (found.state == Found::State::kGone) return kind | Entry::kWritten;
    if (since == kNoStamp || !found.stats || !isNewer(*found.stats, since)) return kind;
    // A new ctime alone may also be a write whose mtime was set back, or another file renamed here.
    return kind | Entry::kWritten |
           (found.stats->ctime == found.stats->mtime ? 0 : Entry::kTouched);
  }

  // A file that has a watch of its own is known by that.
  uint64_t fingerprintOf(const Found& found) const {
    if (!found.stats || found.type == DT_DIR || !(isPolled_ || found.followed)) return 0;
    const int wd = found.followed && !isPolled_ ? found.route->steps.back().watch : -1;
    return wd >= 0 ? (uint64_t(wd) + 1) << 32 : events::fingerprintOf(*found.stats);
  }

  static uint8_t probe(const Listing& listing, const Found& found) {
    return hasWriter(listing, found).value_or(false) ? Entry::kHasWriter : 0;
  }

  void* addListed(Listing& listing, Found& found, const Lookup& lookup) {
    const bool isKept = found.state == Found::State::kGone && lookup.changedSince != kNoStamp &&
                        !isPolled_ && found.type != DT_UNKNOWN;
    const bool isFiltered = found.state == Found::State::kFiltered;
    NodePtr node;
    Node* entered = nullptr;
    if (found.state == Found::State::kPresent || isKept || isFiltered) {
      uint8_t flags = flagsOf(found, lookup.changedSince);
      if (found.type == DT_DIR) {
        const bool enter = settings_.scope.recursive && !isFiltered;
        node = std::make_unique<Node>(&nodeOf(*listing.visit), found.name,
                                      enter ? State::kUnarmed : State::kSkipped);
        if (enter) entered = node.get();
      } else if (found.type == DT_REG && lookup.probeSince != kNoStamp &&
                 (!found.stats || isNewer(*found.stats, lookup.probeSince))) {
        flags |= probeWithinBudget(listing, found, lookup);
      }
      entries_.add(found.name, flags, std::move(node), fingerprintOf(found));
    }
    listing.info.takeDetailsOf(found);
    return entered;
  }

  uint8_t probeWithinBudget(const Listing& listing, const Found& found, const Lookup& lookup) {
    ++scan_.progress;
    if (settings_.probes->take()) return probe(listing, found);
    if (lookup.isNewDirectory) {
      if (found.inode >= newestUnprobed_.first)
        newestUnprobed_ = {found.inode, std::string(found.name)};
      return 0;
    }
    struct stat status;
    const bool isRecent = fstatat(listing.fd->get(), found.name.data(), &status, kStatFlags) == 0 &&
                          toStamp(status.st_ctim) > readClock() - kRecentWrite;
    return isRecent ? probe(listing, found) : 0;
  }

  void* addNamed(const Listing& listing, Found& found, Lookup& lookup) {
    ScanResult& result = lookup.result;
    const bool isRoot = listing.visit->path.empty();
    const bool isPresent = found.state == Found::State::kPresent;
    if (isPresent || found.state == Found::State::kFiltered) {
      result.kind = found.type == DT_DIR ? Kind::kDirectory : Kind::kFile;
      result.flags = flagsOf(found, lookup.changedSince);
      result.fingerprint = fingerprintOf(found);
      result.hasContents = found.type == DT_REG && found.stats && found.stats->size > 0;
      if (found.type == DT_REG && lookup.probeSince != kNoStamp && (!isRoot || isPolled_))
        result.flags |= probe(listing, found);
    } else if (found.state == Found::State::kIgnored) {
      result.kind = Kind::kIgnored;
    } else if (!found.otherMount.empty()) {
      result.kind = Kind::kHandOver;
      result.otherMount = found.otherMount;
    } else {
      const bool isAbsent =
          !found.failure || found.failure->code == ENOENT || found.failure->code == ENOTDIR;
      result.kind = isAbsent ? Kind::kAbsent : Kind::kFailed;
    }
    if (found.failure) result.failure = std::move(*found.failure);
    if (found.route) result.route = std::move(*found.route);
    if (isRoot && result.kind == Kind::kFile) takeFileWatch(lookup, found.name);
    if (result.kind != Kind::kDirectory) return nullptr;
    const bool enter = lookup.enter && isPresent;
    result.node = std::make_unique<Node>(nullptr, isRoot ? "" : found.name,
                                         enter ? State::kUnarmed : State::kSkipped);
    return enter ? result.node.get() : nullptr;
  }

  // A root that is a file has a node, which holds its watch.
  void takeFileWatch(Lookup& lookup, std::string_view path) const {
    ScanResult& result = lookup.result;
    const int wd = result.route->steps.back().watch;
    result.route->steps.pop_back();
    if (wd < 0 && !isPolled(wd)) {
      result.kind = Kind::kFailed;
      result.failure = {-wd, "inotify_add_watch", std::string(path)};
    } else if (isKnown(lookup, wd) && lookup.changedSince == kNoStamp) {
      result.kind = Kind::kSame;
    } else {
      result.node = std::make_unique<Node>(nullptr, "", State::kArmed);
      result.node->wd = std::max(wd, -1);
      result.node->isPolled = wd < 0;
    }
  }

  void endTask(const Listing& listing) {
    const int code = listing.info.error;
    if (code == 0 || isGone(code)) return;
    const Scan::Task& task = scan_.tasks[listing.visit->task];
    for (uint32_t i = 0; i < task.names.size(); ++i) {
      ScanResult& result = lookupOf(*listing.visit, i).result;
      result.kind = Kind::kFailed;
      result.failure = {code, "open", childPath(task.path, task.names[i])};
    }
  }

  // A directory that went just now stays unarmed, and gets a check of its own.
  void endUnlisted(const Listing& listing, Node& node) {
    const int wd = listing.info.watch, error = listing.info.error;
    const int code = error != 0 ? error : wd >= 0 || wd == -ENOSPC || isPolled(wd) ? 0 : -wd;
    if (listing.visit->level > 1) {
      if (!isGone(error)) fail(node, code);
      return;
    }
    Lookup& lookup = lookupOf(*listing.visit, listing.visit->target);
    ScanResult& result = lookup.result;
    if (isGone(error)) {
      result.kind = node.name.empty() ? Kind::kUnreachable : Kind::kOther;
    } else if (code != 0) {
      result.kind = Kind::kFailed;
      result.failure = {code, error != 0 ? "open" : "inotify_add_watch", listing.visit->path};
    } else {
      result.kind = isKnown(lookup, wd) ? Kind::kSame : Kind::kOther;
    }
  }

  NameScan& scan_;
  const Settings& settings_;
  Entries entries_;
  bool isPolled_ = false;  // the directory in hand
  size_t ended_ = 0;
  // By inode number, which mostly rises. A program that fills a directory has only that one open,
  // and probing each file of a fast copy would take three times the CPU of all else.
  std::pair<uint64_t, std::string> newestUnprobed_;
};

}  // namespace

std::unique_ptr<TreeBuilder> NameScan::makeBuilder() {
  return std::make_unique<NameBuilder>(*this);
}

void NameScan::setQueueDrainer(std::function<void()> drain) {
  std::lock_guard lock(drainMutex_);
  drainQueue_ = std::move(drain);
}

void NameScan::drainQueue() {
  std::lock_guard lock(drainMutex_);
  if (drainQueue_) drainQueue_();
}

uint8_t changeBetween(uint64_t before, uint64_t now) {
  const uint64_t differing = before ^ now;
  const uint8_t touched = before != 0 && now != 0 && (differing & 0xffff0000) ? Entry::kTouched : 0;
  if (differing >> 32) return Entry::kWritten | touched;
  // A new ctime alone is a write whose mtime was set back, or a new link.
  return touched || differing == 0 ? touched : Entry::kWritten | Entry::kTouched;
}

}  // namespace hoststate::watch::events
