#pragma once

#include "watch/scan/directory.h"
#include "watch/scan/filesystem.h"
#include "watch/scan/scan.h"

namespace hoststate::watch {

// A directory to fill: with the names of a task, or with all that is in it.
struct Visit {
  Directory* found;
  std::string path;
  std::string realPath;
  Inherited inherited;
  const Scan::Task* task = nullptr;
  std::shared_ptr<Fd> parent = {};
  bool isParentItself = false;  // as for a root or a followed link
  bool isMountPoint = false;
};

// One thread's means to watch, list and stat directories.
class Scanner {
 public:
  explicit Scanner(Scan& scan);

  // Several at once, so that the ignore rules are asked once for all.
  void inspect(std::vector<Visit>& visits, std::vector<Visit>& children);
  Stamp newest() const { return newest_; }

 private:
  struct Name {
    std::string text;
    bool isDirectory;
    const Stats* covered = nullptr;
    bool isIgnored = false;
  };
  struct Opened {
    Visit& visit;
    ScanInfo& info;
    std::shared_ptr<Fd> fd = std::make_shared<Fd>();
    std::vector<Name> names = {};
  };

  void openTask(Opened& opened);
  void list(Opened& opened);
  void readGitRules(Opened& opened);
  bool ignoresAny() const { return scope_.filtered || scope_.gitignore || hasNestedRoots_; }
  void ignore(const std::vector<std::pair<Opened*, Name*>>& names);
  void examine(Opened& opened, Name& name, std::vector<Visit>& children);
  // Returns false, with nothing added, to have a link reported as a link.
  bool follow(Opened& opened, Name& name, std::vector<Visit>& children);
  Directory* add(Opened& opened, Name& name, const Stats& stats,
                 const std::string* realPath = nullptr);
  bool isSnapshot(const Opened& opened, std::string_view name) const;
  bool isOtherMount(const Opened& opened, const std::string& name) const;
  bool isDirectory(const Opened& opened, const std::string& name, uint8_t type);
  static void leaveIgnored(Opened& opened, const Name& name);
  static void leaveUnknown(Opened& opened, const std::string& name);

  Scan& scan_;
  const Scope& scope_;
  const bool isRemote_;
  const std::string snapshotName_;
  bool hasNestedRoots_ = false;
  NameReader reader_;
  FilesystemIds filesystems_;
  Stamp newest_ = 0;
};

}  // namespace hoststate::watch
