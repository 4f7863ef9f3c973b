#pragma once

#include <map>

#include "watch/scan/backend.h"

namespace hoststate::watch {

// The process that last touched each name, from a hint until the scan that it leads to. Names go
// by their directory's watch, since a new directory has hints before it is in the tree.
class Pids {
 public:
  void note(const Hint& hint);
  // 0 if unknown.
  int find(int watch, const std::string& name);
  // For a file that is held back: until it is reported, or has another hint.
  void keep(int watch, const std::string& name);
  // Call after each scan, and then `note` the hints that came during it once more.
  void dropUnkept();
  void clear() { pids_.clear(); }

 private:
  struct Known {
    int pid;
    bool isKept = false;
  };
  std::map<std::pair<int, std::string>, Known> pids_;
};

}  // namespace hoststate::watch
