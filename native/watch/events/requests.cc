#include "watch/events/requests.h"

#include <algorithm>

namespace hoststate::watch::events {

void Requests::accept(Command command) {
  switch (command.kind) {
    case Command::Kind::kAdd:
      for (const std::string& path : command.paths) ++tree_.addRoot(path).claims;
      adds_[command.id] = std::move(command.paths);
      break;
    case Command::Kind::kRemove:
      remove(command.paths);
      reply(command.id);
      break;
    case Command::Kind::kRescan:
      tree_.rescan(command.paths);
      [[fallthrough]];
    case Command::Kind::kSync:
      syncs_[command.id] = {};
      hasNewSync_ = true;
      break;
    case Command::Kind::kCancel:
      syncs_.erase(command.id);
      if (const auto add = adds_.extract(command.id)) withdraw(add.mapped());
      break;
    default:
      break;
  }
}

void Requests::remove(const std::vector<std::string>& paths) {
  std::unordered_set<std::string_view> claimed;
  for (const std::string& path : paths) {
    Root* root = tree_.findRoot(path);
    if (root && root->claims > 0) claimed.insert(path);
    if (root) tree_.removeRoot(*root);
  }
  if (claimed.empty()) return;
  const auto isRemoved = [&claimed](const std::string& path) { return claimed.count(path) != 0; };
  for (auto& [id, added] : adds_) {
    added.erase(std::remove_if(added.begin(), added.end(), isRemoved), added.end());
  }
}

void Requests::withdraw(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    Root& root = *tree_.findRoot(path);
    if (--root.claims == 0 && !root.isEstablished) tree_.removeRoot(root);
  }
}

void Requests::noteProgress(const EventBuffer& buffer, uint64_t round) {
  for (auto& [id, sync] : syncs_) {
    if (!sync.position && buffer.isCurrent()) sync.position = buffer.readUpTo();
    if (!sync.round && sync.position && buffer.takenUpTo() >= *sync.position) sync.round = round;
  }
}

void Requests::replyToFinished() {
  const auto incomplete =
      adds_.empty() ? std::unordered_set<const Root*>() : tree_.incompleteRoots();
  for (auto add = adds_.begin(); add != adds_.end();) {
    add = finishAdd(add->first, add->second, incomplete) ? adds_.erase(add) : std::next(add);
  }
  if (syncs_.empty()) return;
  uint64_t oldestCheck = UINT64_MAX;
  tree_.checks().forEach([&](Node*, const std::string&, const Check& check) {
    oldestCheck = std::min(oldestCheck, check.round);
  });
  for (auto sync = syncs_.begin(); sync != syncs_.end();) {
    const bool isFinished = sync->second.round && *sync->second.round < oldestCheck;
    if (isFinished) reply(sync->first);
    sync = isFinished ? syncs_.erase(sync) : std::next(sync);
  }
}

// All of the paths or none.
bool Requests::finishAdd(uint64_t id, const std::vector<std::string>& paths,
                         const std::unordered_set<const Root*>& incomplete) {
  bool isArmed = true;
  for (const std::string& path : paths) {
    const Root& root = *tree_.findRoot(path);
    isArmed &= root.isEstablished || (root.isScanned && !incomplete.count(&root));
    if (root.isEstablished || !root.failure) continue;
    reply(id, root.failure);
    withdraw(paths);
    return true;
  }
  if (!isArmed) return false;
  // Outer roots first, so that they shadow the inner ones from the start.
  std::vector<std::string_view> sorted(paths.begin(), paths.end());
  std::sort(sorted.begin(), sorted.end());
  for (const std::string_view path : sorted) tree_.establish(*tree_.findRoot(path));
  withdraw(paths);
  reply(id);
  return true;
}

void Requests::reply(uint64_t id, std::optional<Failure> failure) {
  tree_.output().notices.push_back(
      {Notice::Kind::kReply, id, std::move(failure), tree_.watchesNeeded()});
}

}  // namespace hoststate::watch::events
