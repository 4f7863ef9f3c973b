#pragma once

#include <sys/stat.h>

#include <mutex>
#include <string>
#include <unordered_map>

#include "watch/model/tree.h"

namespace hoststate::watch {

// For each directory that is entered through a symlink, one link that does so. A link that is
// itself behind a link is followed only to a directory that has none yet. Otherwise directories
// that link to each other would be listed once for every order that they can be visited in.
class LinkOwners {
 public:
  // Returns whether the link at `path` is to be followed.
  bool claim(const std::string& path, bool isBehindLink, const std::string& target,
             const Stats& stats) {
    std::unique_lock lock(mutex_);
    const std::string owner = owners_.try_emplace(target, path).first->second;
    lock.unlock();
    if (owner == path || !isBehindLink) return true;
    struct stat status;
    if (stat(owner.c_str(), &status) == 0 && status.st_ino == stats.inode) return false;
    lock.lock();
    owners_[target] = path;
    return true;
  }

  void release(const std::string& target) {
    std::lock_guard lock(mutex_);
    owners_.erase(target);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::string> owners_;
};

}  // namespace hoststate::watch
