#pragma once

#include <string>

#include "fs/walk.h"

namespace hoststate::fs {

// A hidden name beside an entry, for a file on its way in or out. Whatever has that name at the end
// is unlinked. Under the entry's lock it is always the same, so what a killed process left there
// can be found.
class DraftName {
 public:
  // `entry` must outlive it.
  explicit DraftName(const Entry& entry);
  ~DraftName();

  const std::string& get() const { return name_; }
  // Whether another of us is changing the entry right now.
  bool isContended() const { return isContended_; }
  // Unlinks what has the name now, for a caller that must know whether that worked.
  Status discard(const std::string& path);
  // Moves what has the name to one that nobody will unlink, and gives that.
  std::string preserve();

 private:
  void tryLock();

  const Entry& entry_;
  Fd lock_;
  bool isContended_ = false;
  std::string name_;
};

// Whether there is surely no lock and no draft beside the entry, of a process alive or killed.
bool isUntouched(const Entry& entry);
// Whether a process that was killed while it changed `path` has left a draft or a lock beside it.
bool hasLeftover(const std::string& path);
// Unlinks those, and gives whether there was a draft.
Result<bool> removeLeftover(const std::string& path);

}  // namespace hoststate::fs
