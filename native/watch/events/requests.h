#pragma once

#include <map>

#include "watch/channel.h"
#include "watch/events/tree.h"

namespace hoststate::watch::events {

// What JS has asked for and is waiting on.
class Requests {
 public:
  explicit Requests(Tree& tree) : tree_(tree) {}

  bool empty() const { return adds_.empty() && syncs_.empty(); }
  void accept(Command command);
  // Whether a sync came since the last call.
  bool takeNewSync() { return std::exchange(hasNewSync_, false); }
  // Call after events were read and applied in `round`.
  void noteProgress(const EventBuffer& buffer, uint64_t round);
  void replyToFinished();

 private:
  struct Sync {
    std::optional<uint64_t> position;  // in the stream of events
    std::optional<uint64_t> round;     // in which that was reached
  };

  void remove(const std::vector<std::string>& paths);
  void withdraw(const std::vector<std::string>& paths);
  bool finishAdd(uint64_t id, const std::vector<std::string>& paths,
                 const std::unordered_set<const Root*>& incomplete);
  void reply(uint64_t id, std::optional<Failure> failure = {});

  Tree& tree_;
  std::map<uint64_t, std::vector<std::string>> adds_;
  std::map<uint64_t, Sync> syncs_;
  bool hasNewSync_ = false;
};

}  // namespace hoststate::watch::events
