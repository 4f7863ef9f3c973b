#include "watch/changes/pids.h"

namespace hoststate::watch {

void Pids::note(const Hint& hint) {
  if (hint.pid != 0) {
    pids_[{hint.watch, hint.name}] = {hint.pid};
  } else if (!pids_.empty()) {
    pids_.erase({hint.watch, hint.name});
  }
}

int Pids::find(int watch, const std::string& name) {
  const auto known = pids_.empty() ? pids_.end() : pids_.find({watch, name});
  if (known == pids_.end()) return 0;
  known->second.isKept = false;
  return known->second.pid;
}

void Pids::keep(int watch, const std::string& name) {
  if (const auto known = pids_.find({watch, name}); known != pids_.end())
    known->second.isKept = true;
}

void Pids::dropUnkept() {
  for (auto each = pids_.begin(); each != pids_.end();)
    each = each->second.isKept ? std::next(each) : pids_.erase(each);
}

}  // namespace hoststate::watch
