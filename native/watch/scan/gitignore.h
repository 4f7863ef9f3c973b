#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "watch/scan/git_index.h"

namespace hoststate::watch {

// What git ignores in one directory, and below it until another has rules of its own. It makes no
// syscall; scan/git_sources.h reads the files.
class GitRules {
 public:
  using Ptr = std::shared_ptr<const GitRules>;

  struct Repository {
    GitIndex index;
    bool ignoresCase = false;
  };

  // No patterns yet. `path` is a directory as the watcher spells it, and `prefix` is that directory
  // as git does: empty for the top of the work tree, or with a slash at its end.
  static Ptr start(Repository repository, std::string_view path, std::string prefix);
  // With the patterns of a file on top of the others. `baseBytes` is the length of its directory,
  // spelled as `prefix` is.
  static Ptr withPatterns(const Ptr& outer, std::string_view text, size_t baseBytes);
  // The rules inside a directory that `outer` is for the parent of, before its own .gitignore.
  static Ptr enter(const Ptr& outer, std::string_view path);

  // Whether a change to this name in a directory changes the rules in and below it.
  static bool isSource(std::string_view name) { return name == ".gitignore" || name == ".git"; }

  // `path` lies below the directory, and no directory between the two is ignored.
  bool ignores(std::string_view path, bool isDirectory) const;
  // As git spells it.
  std::string relative(std::string_view path) const;
  // Whether the patterns exclude a path that is spelled as git does, tracked or not.
  bool excludes(std::string_view relativePath, bool isDirectory) const;

 private:
  struct Pattern {
    std::vector<std::string> parts;  // one glob a name
    bool isAnchored;
    bool isNegated;
    bool isForDirectories;
  };
  struct Tree {
    Repository repository;
    size_t pathBytes;
    std::string prefix;
  };

  void addPattern(std::string_view line);

  std::shared_ptr<const Tree> tree_;
  Ptr outer_;
  std::vector<Pattern> patterns_;
  size_t baseBytes_ = 0;
  bool isExcluded_ = false;  // so only what is tracked in it counts
};

}  // namespace hoststate::watch
