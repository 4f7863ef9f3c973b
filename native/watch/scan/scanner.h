#pragma once

#include "watch/scan/directory.h"
#include "watch/scan/scan.h"

namespace hoststate::watch {

// One thread's means to watch, list and stat directories.
class Scanner {
 public:
  explicit Scanner(Scan& scan);

  // Several at once, so that JS is asked once for all.
  void scan(std::vector<Visit>& visits, std::vector<Visit>& children);
  std::optional<Stamp> newest() const { return newest_; }

 private:
  struct Name {
    size_t offset;  // in `text_`
    uint64_t inode;
    uint32_t bytes;
    uint8_t type;
    Found::State state = Found::State::kPresent;
    bool isIgnoredByGit = false;
  };
  struct Opened : Listing {
    size_t first = 0;  // in `names_`
    bool hasMounts = false;
    TreeBuilder::Needs needs = TreeBuilder::Needs::kNames;
  };
  struct Question {
    std::vector<std::string> paths;
    std::vector<Name*> names;
  };

  std::string_view textOf(const Name& name) const { return {&text_[name.offset], name.bytes}; }
  void addName(const Opened& opened, std::string_view name, uint8_t type, uint64_t inode = 0);
  void openTask(Opened& opened);
  void list(Opened& opened);
  void readGitRules(Opened& opened);
  void build(Opened& opened);

  // ignoring.cc
  bool ignoresAny() const { return scope_.filter || scope_.gitignore || hasNestedRoots_; }
  void ignore(const Opened& opened, Name* first, size_t count, Question& question);
  void ask(Question& question);
  bool isSnapshot(const Opened& opened, std::string_view name) const;

  // Otherwise the client's cache will do.
  bool asksServer(const Opened& opened) const {
    return isRemote_ && opened.needs == TreeBuilder::Needs::kStatsToCompare;
  }
  bool isOtherMount(const Opened& opened, std::string_view name) const;
  void examine(Opened& opened, Name& name, Found& found);
  void follow(Opened& opened, Found found);
  Result<Located> findRoute(const std::string& start, bool isRoot, Route& route,
                            std::string& otherMount);
  Visit* add(Opened& opened, Found& found);

  Scan& scan_;
  const Scope& scope_;
  const std::unique_ptr<TreeBuilder> builder_;
  const bool isRemote_;
  const std::string snapshotName_;
  bool hasNestedRoots_ = false;
  NameReader reader_;
  std::vector<Opened> opened_;
  std::vector<Name> names_;
  std::string text_;
  std::vector<Visit>* children_ = nullptr;
  std::optional<Stamp> newest_;
};

}  // namespace hoststate::watch
