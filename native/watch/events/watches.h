#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "watch/events/node.h"

namespace hoststate::watch::events {

// Who uses each of the kernel's watches. The kernel has one for an inode and counts no users.
class Watches {
 public:
  // The last change of names in a directory, if it was a move into it.
  struct Arrival {
    uint32_t name = 0;    // a hash, or 0 for no arrival
    uint32_t origin = 0;  // a hash, or 0 for somewhere unwatched
    bool replaced = false;
  };
  using Anchors = std::map<std::string, std::unordered_set<Root*>, std::less<>>;
  struct Watch {
    Node* nodes = nullptr;             // linked by `nextAlias`
    std::unique_ptr<Anchors> anchors;  // roots whose path leads through here, by the next name
    Arrival arrival;
  };

  explicit Watches(int fd) : fd_(fd) {}

  size_t size() const { return watches_.size(); }
  Watch* find(int wd);
  void bind(Node& node);
  void unbind(Node& node);
  void anchor(int wd, std::string_view name, Root* root);
  void unanchor(int wd, std::string_view name, Root* root);

  // Notes watches that may have no user, for `releaseUnused`.
  void markMaybeUnused(const std::vector<int>& wds);
  // Must not run beside a scan job, which could be handed a watch as it goes. Returns whether any
  // did.
  bool releaseUnused();
  void releaseAll();

 private:
  const int fd_;
  std::unordered_map<int, Watch> watches_;
  std::vector<int> maybeUnused_;
};

}  // namespace hoststate::watch::events
