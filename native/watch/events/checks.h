#pragma once

#include <map>
#include <unordered_map>

#include "watch/events/node.h"
#include "watch/events/settings.h"

namespace hoststate::watch::events {

// A name that must be scanned.
struct Check {
  static constexpr uint64_t kUnawaited = UINT64_MAX;  // a round that no sync waits for

  uint64_t round = 0;       // when its cause was read; a sync waits for the rounds before it
  uint64_t scan = 0;        // the last scan that took it
  uint64_t againRound = 0;  // of a cause that came after that began
  // The disk is ahead of the events. Where it contradicts the tree, a check first waits for an
  // event that explains it; once that wait is over, the disk is believed.
  bool isOverdue = false;
  bool isDeep = false;  // what is ignored or followed below it may have changed
  bool isPoll = false;
  bool isNewDirectory = false;
  bool isParked = false;          // behind a scan that has not ended
  Stamp changedSince = kNoStamp;  // events below it have been lost since
  std::string lane;               // the mount that a scan handed it over to
  uint8_t stalls = 0;
  uint32_t deferrals = 0;
  Time firstDeferredAt{};
  Time dueAt{};
};

// By directory and name. A root is listed by its path, under no directory.
class Checks {
 public:
  bool empty() const { return checks_.empty(); }

  Check* find(Node* parent, std::string_view name) {
    const auto names = checks_.find(parent);
    if (names == checks_.end()) return nullptr;
    const auto check = names->second.find(name);
    return check == names->second.end() ? nullptr : &check->second;
  }

  Check& add(Node* parent, std::string_view name, uint64_t round) {
    Check& check = checks_[parent][std::string(name)];
    if (check.round == 0 || round < check.round) check.round = round;
    if (check.scan != 0 && check.againRound == 0) check.againRound = round;
    check.isPoll = false;
    check.dueAt = {};
    return check;
  }

  void erase(Node* parent, std::string_view name) {
    const auto names = empty() ? checks_.end() : checks_.find(parent);
    if (names == checks_.end()) return;
    const auto check = names->second.find(name);
    if (check != names->second.end()) names->second.erase(check);
    if (names->second.empty()) checks_.erase(names);
    // Or walking it would go on costing as much as at its largest.
    if (checks_.empty() && checks_.bucket_count() > 1024) checks_.rehash(0);
  }

  void eraseAllIn(Node* parent) { checks_.erase(parent); }

  template <typename Visit>
  void forEach(Visit visit) {
    for (auto& [parent, names] : checks_) {
      for (auto& [name, check] : names) visit(parent, name, check);
    }
  }

 private:
  std::unordered_map<Node*, std::map<std::string, Check, std::less<>>> checks_;
};

}  // namespace hoststate::watch::events
