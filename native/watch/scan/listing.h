// What the scanner tells a watcher about one directory.
#pragma once

#include <optional>

#include "watch/model/tree.h"
#include "watch/scan/gitignore.h"
#include "watch/scan/locate.h"

namespace hoststate::watch {

// The directories in which symlinks were followed, the latest first.
struct LinkTrail {
  std::string realPath;
  std::shared_ptr<const LinkTrail> earlier;
};

// What a directory hands down to those in it.
struct Inherited {
  uint32_t depth = 0;  // 0 for a root
  std::shared_ptr<const GitRules> gitRules;
  std::shared_ptr<const LinkTrail> trail;
};

// A directory to scan: some names in it, or all.
struct Visit {
  void* node;        // where the `TreeBuilder` puts it
  std::string path;  // empty for roots
  std::string realPath;
  Inherited inherited;
  uint32_t task;
  uint32_t target = 0;  // which name of the task it lies at or below
  uint32_t level = 0;   // 0 for the task's own directory, 1 for one that the task names, and so on
  std::shared_ptr<Fd> parent = {};  // with a route, itself or none
  bool hasRoute = false;
  bool isMountPoint = false;
};

// One name in a directory.
struct Found {
  enum class State {
    kPresent,
    kGone,      // since it was listed
    kIgnored,   // by git's rules, or as a root or the snapshot
    kFiltered,  // by JS
    kUnknown,   // see `failure` and `otherMount`
  };

  std::string_view name;  // with a NUL after it
  uint32_t target;
  uint8_t type;    // DT_*
  uint64_t inode;  // as listed
  State state = State::kPresent;
  const Stats* stats = nullptr;
  Route* route = nullptr;        // of a root, a symlink that may be followed, or a mounted file
  const Fd* followed = nullptr;  // where `route` leads, if `type` and `stats` are of that
  Failure* failure = nullptr;
  std::string_view otherMount = {};  // the remote mount whose lane must scan it
  bool isIgnoredByGit = false;
};

// What a scan learns of a directory, beside its entries.
struct ScanInfo : OwnerData {
  struct Details {
    std::string realPath;  // of a root, or a followed link
    // These are by name.
    std::vector<std::pair<std::string, Route>> routes;
    std::vector<std::pair<std::string, Failure>> failures;
    std::vector<std::pair<std::string, std::string>> handOvers;  // with the mount that it needs
  };

  static ScanInfo* of(const Directory& directory) {
    return static_cast<ScanInfo*>(directory.ownerData.get());
  }
  // Most directories have none.
  Details& details() { return *(extra ? extra : extra = std::make_unique<Details>()); }
  void takeDetailsOf(Found& found) {
    if (found.route) details().routes.emplace_back(found.name, std::move(*found.route));
    if (found.failure) details().failures.emplace_back(found.name, std::move(*found.failure));
    if (!found.otherMount.empty()) details().handOvers.emplace_back(found.name, found.otherMount);
  }

  int watch = -ENOTSUP;  // or minus the errno
  int error = 0;         // why it is not listed
  Inherited inherited;
  std::unique_ptr<Details> extra;
  // Set by the tracker.
  const std::string* lane = nullptr;
  Directory* nextAlias = nullptr;
};

struct Listing {
  Visit* visit;
  std::shared_ptr<Fd> fd;
  ScanInfo info;
  size_t size = 0;
  bool isListed = false;       // otherwise nothing is known of what is in it
  bool isBeyondDepth = false;  // all that is in it is ignored
};

// Whether someone has this regular file open for writing. Nothing where a lease can't tell.
std::optional<bool> hasWriter(const Listing& listing, const Found& found);

// Makes a watcher's kind of tree from listings. Each scanning thread has its own.
class TreeBuilder {
 public:
  enum class Needs {
    kNames,
    kStats,
    kStatsToCompare,  // so the scan ends only once another write must change them
  };

  virtual ~TreeBuilder() = default;

  virtual bool shouldWatch(const Visit&) { return true; }
  // Asked once a directory is watched.
  virtual bool shouldList(const Listing&) { return true; }

  virtual Needs begin(Listing& listing) = 0;
  // Returns the node of a directory to enter, or null.
  virtual void* add(Listing& listing, Found& found) = 0;
  virtual void end(Listing& listing) = 0;
};

}  // namespace hoststate::watch
