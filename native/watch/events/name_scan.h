#pragma once

#include "watch/events/node.h"
#include "watch/events/settings.h"
#include "watch/scan/scan.h"

namespace hoststate::watch::events {

// What a scan found at one name.
struct ScanResult {
  enum class Kind {
    kUnreachable,  // the parent is no longer at its path
    kSame,
    kOther,
    kHandOver,
    kFailed,
    kAbsent,
    kIgnored,
    kFile,
    kDirectory,
  };
  Kind kind = Kind::kUnreachable;
  uint8_t flags = 0;  // as of an `Entry`
  bool hasContents = false;
  uint64_t fingerprint = 0;
  NodePtr node;  // a directory with all below it, or a file that is a root
  std::optional<Failure> failure;
  std::optional<Route> route;
  std::string otherMount;
};

// One name of a task: how to scan it, and the result.
struct Lookup {
  int knownWd = -1;
  bool enter = true;
  bool isNewDirectory = false;  // made a moment ago, and not moved here
  bool listIfSame = false;
  bool listIfOther = true;
  Stamp changedSince = kNoStamp;  // flag what changed since
  Stamp probeSince = kNoStamp;    // check files that changed since for a writer
  ScanResult result;
};

// A scan that gives trees of names. It stats a file only where it has to.
class NameScan final : public Scan {
 public:
  explicit NameScan(const Settings& given) : settings(given) { scope = given.scope; }

  std::unique_ptr<TreeBuilder> makeBuilder() override;

  // Reading directories makes events if reads are watched, so the scan itself then empties the
  // kernel's queue now and then.
  void setQueueDrainer(std::function<void()> drain);
  void drainQueue();

  const Settings settings;
  std::vector<std::vector<Lookup>> lookups;  // as `tasks` and their names

 private:
  std::mutex drainMutex_;
  std::function<void()> drainQueue_;
};

// `Entry::kWritten` and `kTouched`, as far as two fingerprints of one name tell.
uint8_t changeBetween(uint64_t before, uint64_t now);

}  // namespace hoststate::watch::events
