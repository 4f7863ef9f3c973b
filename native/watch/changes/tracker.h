#pragma once

#include "watch/changes/coverage.h"
#include "watch/changes/output.h"
#include "watch/changes/pids.h"
#include "watch/changes/settling.h"
#include "watch/changes/stats_scan.h"
#include "watch/changes/writers.h"
#include "watch/model/merge.h"
#include "watch/scan/scan_pool.h"
#include "watch/watcher.h"

namespace hoststate::watch {

// Keeps the tree that the consumer has been told of. Hints, polls and timers only mark names; when
// the consumer wants a batch, the marked names are scanned and the difference is the batch. It
// never touches a watched filesystem.
//
// Why it converges: a directory is watched before it is listed, and the hints that come during a
// scan are applied again to the tree that the scan leaves. So any change that a scan missed leaves
// a mark, and what has no watch is polled.
class Tracker final : public Watcher::Loop, private Merge::Owner {
 public:
  Tracker(const ChangeSettings& settings, std::shared_ptr<Backend> backend,
          std::shared_ptr<Channel> channel);
  ~Tracker() override;

  // Without a back end it polls.
  static Watcher::MakeLoop prepare(ChangeSettings settings, std::shared_ptr<Backend> backend);
  void run(std::unique_lock<std::mutex>& lock) override;
  std::vector<std::string> watched() override;

 private:
  using Marks = std::map<Place, bool>;  // with whether to scan all below it too
  using Waiters = std::set<uint64_t>;   // requests

  struct Running {
    std::shared_ptr<StatsScan> scan;
    Marks marks;
    std::vector<Directory*> directories;  // of each task; gone if `marks` has none in it
    Waiters waiters;
    Settling::Moment start;
    int linkRound = 0;
    std::vector<Hint> hints = {};
    std::vector<std::string> mountPoints = {};
    bool sawMountsChange = false;
    bool isReported = false;  // as stalled
  };

  // The local filesystems, or one remote mount. It runs one scan at a time.
  struct Lane {
    Marks marks;
    Waiters waiters;
    Time dueAt = kNever;
    Time pollAt = kNever;
    int linkRound = 0;  // above 0 if some marks are other names of files that changed
    std::unordered_set<uint64_t> toProbe;  // inodes that wait for a check for a writer
    Stamp probedUntil = kNoStamp;          // files that changed earlier have had theirs
    bool hasPolled = false;                // since the last scan began
    // A scan that a rename overtook has seen part of these at their old paths, so they stay here
    // until one ends that none did.
    std::unordered_set<const Directory*> moved;
    std::optional<Running> running;
  };
  using Lanes = std::map<std::string, Lane, std::less<>>;

  struct Request {
    Command::Kind kind;
    std::vector<std::string> paths = {};
    std::optional<Failure> failure = {};
    Time resumeAt = kNever;  // of a sync that waits for files to settle
    bool hasSettled = false;
  };

  struct Move {
    uint32_t batch;
    std::string from, to;
  };

  // tracker.cc
  void wait(std::unique_lock<std::mutex>& lock);
  void flush();
  void sendChanges();
  void report(const Place& place, const Failure& failure);
  RootMounts& rootsToChange();
  std::string_view rootOf(const Place& place) const;

  // requests.cc
  void accept(Command command);
  void add(uint64_t id, std::vector<std::string> paths);
  void removeRoots(std::vector<std::string> paths);
  void reroot(const Place& from, const Place& to);
  void beginSync(uint64_t id);
  void noteHandled(uint32_t batch);
  void retry(std::string path, uint32_t batch);
  void takeSnapshot();
  void replyToFinished();
  void finishAdd(uint64_t id, const Request& request);

  // marks.cc
  Lanes::value_type& laneNamed(std::string_view name);
  Lane& mark(const Place& place, bool isDeep, const std::string* lane = nullptr);
  void markPath(Place start, std::string_view below);
  void markAllRoots();
  void readHints();
  // Files that were reported in `unreadBatch` or later have yet to be read by the consumer.
  void apply(const Hint& hint, uint32_t unreadBatch);
  void noteWrite(const Place& place, bool isOpen, uint32_t unreadBatch);
  void noteLeft(const Place& place);
  void markEverything();
  void markStale(Directory& directory, Entry& entry);
  void followMounts(bool mayHaveMoved = false);
  void markMountPoint(const std::string& point);
  void markPolled(const std::string* only);
  void markOtherNames(const Merge::LinkedInodes& inodes, int round);
  template <typename Visit>
  void forEachPolled(Visit visit);
  void schedulePolls();

  // scans.cc
  void startScan(const std::string& name, Lane& lane);
  void addTasks(Running& running);
  void prepareProbe(Lane& lane, const Settling::Moment& start, WriterProbe& probe);
  void checkScan(const std::string& name, Lane& lane, bool isTick);
  void abandonScan(Lane& lane);
  void finishScan(const std::string& name, Lane& lane);
  void checkRootMounts(Directory& found);
  void requireMark(const std::string& root, int watch);
  void takeDetails(Directory& known, ScanInfo& info);
  void failOrReport(const Place& place, const Failure& failure, bool failsOpening);
  bool isBaseline(Directory& directory, const Entry& found) override;
  void annotate(Directory& directory, Entry& found) override;
  Merge::Readiness readinessOf(Directory& directory, const Entry& found) override;
  bool keepsUnmounted(Directory& directory, const Entry& known, bool isParentGone) override;
  int pidOf(const Directory& directory, const std::string& name) override;
  bool hasRootBelow(std::string_view path) override;
  void noteMoving(const Place& place) override;
  bool hasJustMoved(const Directory& directory) override;
  void noteScanned(Directory& known, Directory& found) override;
  void noteDropped(Directory& directory) override;

  const ChangeSettings& settings_;
  const std::shared_ptr<Backend> backend_;
  const std::shared_ptr<Channel> channel_;
  Output output_;
  Coverage coverage_;
  Settling settling_;
  Writers writers_;
  Pids pids_;
  MountPoints mounts_{settings_.mountTable};
  ScanPool pool_{channel_, mounts_, coverage_.linkOwners()};

  Directory top_;
  std::shared_ptr<RootMounts> roots_ = std::make_shared<RootMounts>();
  std::map<std::string, uint64_t, std::less<>> opening_;  // roots, with the request that adds each
  std::set<std::string, std::less<>> openingInside_;      // those that an outer root had reported
  std::set<std::string> recheckedRoots_;
  bool areRootsShared_ = false;  // with a scan
  bool isLoading_ = false;
  bool isStarted_ = false;  // the first roots are in place
  bool haveMountsMoved_ = false;
  SnapshotState snapshotState_ = SnapshotState::kMissing;

  Lanes lanes_;
  // The scan that is being merged, and its lane. Marks made meanwhile are part of its work.
  Running* merging_ = nullptr;
  const std::string* mergingLane_ = nullptr;
  std::map<Place, const std::string*> unreadable_;  // with the lane to try again in
  std::map<Place, int> reported_;
  std::map<Place, int> reportedBefore_;
  std::map<uint64_t, Request> requests_;

  std::vector<Change> changes_;  // not yet sent
  std::vector<Move> moves_;      // of the batches that are not handled yet
  uint32_t batch_ = 1;           // the next
  uint32_t sent_ = 0;            // the last that had something for the consumer
  uint32_t handled_ = 0;
  bool isWanted_ = false;
  bool isHintFdReady_ = false;
  Time readAt_{};
  Time tickAt_{};
};

}  // namespace hoststate::watch
