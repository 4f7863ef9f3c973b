// Reads the files that git's ignore rules come from. Any call may never return.
#pragma once

#include "watch/scan/backend.h"
#include "watch/scan/git_config.h"
#include "watch/scan/gitignore.h"
#include "watch/scan/locate.h"

namespace hoststate::watch {

// A directory that a scan has listed.
struct GitDirectory {
  const Fd& fd;
  const std::string& path;
  const std::string& realPath;
  bool hasGit;
  bool hasGitignore;
  const GitConfig& config;
  const std::vector<uid_t>& trustedLinkOwners;
  std::function<int(const Fd& inode, WatchSource::Interest interest)> watch;
};

struct GitReading {
  GitRules::Ptr rules;  // never null
  // The ways to the files outside its listing that the rules depend on, or would if they existed.
  // A watcher keeps them as the route of the name "", which stands for all in the directory.
  std::vector<Step> steps;
  std::vector<std::pair<std::string, Failure>> failures;  // under ".gitignore" or ".git"
};

// `inherited` is null for a root, whose repository may then lie above it.
GitReading readGitRules(const GitDirectory& directory, const GitRules::Ptr& inherited);

}  // namespace hoststate::watch
