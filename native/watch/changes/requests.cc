// What JS asks for.
#include <algorithm>

#include "watch/changes/tracker.h"

namespace hoststate::watch {
namespace {

using Kind = Command::Kind;
using Use = ChangeSettings::SnapshotUse;

}  // namespace

void Tracker::accept(Command command) {
  const uint64_t id = command.id;
  switch (command.kind) {
    case Kind::kAdd:
      return add(id, std::move(command.paths));
    case Kind::kRemove:
      removeRoots(command.paths);
      return output_.send({Notice::Kind::kReply, id});
    case Kind::kRescan:
      if (command.paths.empty()) markEverything();
      for (const std::string& path : command.paths) {
        const std::string_view root = nearestRoot(*roots_, path);
        if (!root.empty())
          markPath({&top_, std::string(root)}, std::string_view(path).substr(root.size()));
        if (Entry* entry = placeOf(top_, root, path).entry()) writers_.distrust(*entry);
        for (const auto& [inner, mount] : *roots_) {
          if (!isWithin(inner, path)) continue;
          mark({&top_, inner}, true);
          if (Entry* entry = top_.find(inner)) writers_.distrust(*entry);
        }
      }
      [[fallthrough]];
    case Kind::kSync:
      requests_.emplace(id, Request{Kind::kSync});
      return beginSync(id);
    case Kind::kCancel:
      if (const auto request = requests_.extract(id)) removeRoots(request.mapped().paths);
      return;
    case Kind::kNext:
      noteHandled(command.batch);
      isWanted_ = handled_ >= sent_;
      return;
    case Kind::kCommit:
      noteHandled(command.batch);
      return output_.commit(id, command.batch);
    case Kind::kRetry:
      for (std::string& path : command.paths) retry(std::move(path), command.batch);
      return flush();
  }
}

void Tracker::add(uint64_t id, std::vector<std::string> paths) {
  Request& request = requests_.emplace(id, Request{Kind::kAdd}).first->second;
  std::sort(paths.begin(), paths.end());
  sendChanges();
  for (const std::string& path : paths) {
    const bool isNew = rootsToChange().emplace(path, "").second;
    if (isNew) {
      opening_[path] = id;
      request.paths.push_back(path);
      const Place inner = placeInOuterRoot(top_, *roots_, path);
      if (inner.entry()) openingInside_.insert(path);
      if (inner.directory) reroot(inner, {&top_, path});
    }
    mark({&top_, path}, isNew).waiters.insert(id);
  }
  if (isStarted_) return output_.noteMounts(*roots_, batch_);
  if (settings_.snapshotUse == Use::kNone) return;
  // The first scan runs meanwhile.
  isLoading_ = true;
  output_.load(*roots_);
}

// Hands a part of the tree from an outer root to an inner one, or back. The consumer's copy stays
// as it is, so the part keeps its stats and is scanned again.
void Tracker::reroot(const Place& from, const Place& to) {
  for (auto& [name, lane] : lanes_) {
    if (lane.running && to.directory) abandonScan(lane);
  }
  coverage_.dropRoute(from);
  unreadable_.erase(from);
  reported_.erase(from);
  if (const Entry* entry = from.entry(); entry && entry->directory)
    forEachDirectory(*entry->directory, [this](Directory& each) { noteDropped(each); });
  moveEntry(from, to);
}

void Tracker::removeRoots(std::vector<std::string> paths) {
  std::sort(paths.begin(), paths.end());
  // What is still held back of a root that failed to open is never reported.
  const auto isWithdrawn = [&](const Change& change) {
    const std::string_view root = nearestRoot(*roots_, change.path);
    return opening_.count(root) && !openingInside_.count(root) &&
           std::binary_search(paths.begin(), paths.end(), root);
  };
  changes_.erase(std::remove_if(changes_.begin(), changes_.end(), isWithdrawn), changes_.end());
  sendChanges();
  for (const std::string& path : paths) {
    if (!rootsToChange().erase(path)) continue;
    opening_.erase(path);
    openingInside_.erase(path);
    const Place inner = placeInOuterRoot(top_, *roots_, path);
    reroot({&top_, path}, inner);
    if (inner.directory) mark(inner, true);
  }
  if (isStarted_) output_.noteMounts(*roots_, batch_);
  coverage_.releaseUnused();
}

void Tracker::takeSnapshot() {
  std::optional<Result<Snapshot>> loaded = output_.takeLoaded();
  if (!loaded) return;
  isLoading_ = false;
  if (!*loaded) {
    // Nothing else is asked before the first roots are in place.
    for (const auto& [id, request] : std::exchange(requests_, {})) {
      output_.send({Notice::Kind::kSnapshot, id, loaded->failure()});
      removeRoots(request.paths);
    }
    return;
  }
  Snapshot& snapshot = **loaded;
  snapshotState_ = snapshot.state;
  if (snapshot.state != SnapshotState::kLoaded || requests_.empty()) return;
  roots_ = std::make_shared<RootMounts>(std::move(snapshot.roots));
  for (Entry& root : snapshot.top->entries()) writers_.distrust(top_.add(std::move(root)));
}

void Tracker::beginSync(uint64_t id) {
  readHints();
  followMounts();
  markPolled(nullptr);
  for (const Place& place : settling_.takeDue(kNever)) mark(place, false);
  for (auto& [name, lane] : lanes_) {
    // The hints that a running scan has yet to place need the scan after it.
    if (lane.running) lane.running->waiters.insert(id);
    if (lane.running || !lane.marks.empty()) lane.waiters.insert(id);
  }
}

void Tracker::noteHandled(uint32_t batch) {
  // First, since what has moved until now may have been gone when the consumer came for it.
  readHints();
  flush();
  handled_ = std::max(handled_, batch);
  const auto isHandled = [this](const Move& move) { return move.batch <= handled_; };
  moves_.erase(std::remove_if(moves_.begin(), moves_.end(), isHandled), moves_.end());
}

void Tracker::retry(std::string path, uint32_t batch) {
  for (const Move& move : moves_) {
    if (move.batch > batch && isWithin(path, move.from)) path.replace(0, move.from.size(), move.to);
  }
  const Place place = placeOf(top_, nearestRoot(*roots_, path), path);
  Entry* entry = place.entry();
  if (!entry) return;
  markStale(*place.directory, *entry);
  mark(place, false);
}

void Tracker::replyToFinished() {
  const auto isAwaited = [this](uint64_t id) {
    return std::any_of(lanes_.begin(), lanes_.end(), [id](const auto& named) {
      const Lane& lane = named.second;
      return lane.waiters.count(id) != 0 || (lane.running && lane.running->waiters.count(id) != 0);
    });
  };
  for (auto each = requests_.begin(); each != requests_.end() && !isLoading_;) {
    auto& [id, request] = *each;
    if (request.kind == Kind::kSync && !request.hasSettled && !isAwaited(id)) {
      request.hasSettled = true;
      if (const Time quietAt = settling_.quietAt(); quietAt != Time{}) request.resumeAt = quietAt;
    }
    if (request.resumeAt <= Clock::now()) {
      request.resumeAt = kNever;
      beginSync(id);
    }
    if (!request.failure && (request.resumeAt != kNever || isAwaited(id))) {
      ++each;
      continue;
    }
    if (request.kind == Kind::kAdd) {
      finishAdd(id, request);
    } else {
      output_.send({Notice::Kind::kReply, id});
    }
    each = requests_.erase(each);
  }
}

void Tracker::finishAdd(uint64_t id, const Request& request) {
  if (request.failure) {
    output_.send({Notice::Kind::kReply, id, request.failure,
                  coverage_.watches() + coverage_.unwatched().size()});
    return removeRoots(request.paths);
  }
  std::set<std::string_view> fresh;
  for (const std::string& path : request.paths) {
    opening_.erase(path);
    if (!openingInside_.erase(path)) fresh.insert(path);
  }
  // A root that was there from the start is not reported, only what is in it.
  for (Change& change : changes_) {
    if (!isStarted_ && snapshotState_ == SnapshotState::kLoaded) break;
    if (change.type == Change::Type::kAdded && change.stats.isDirectory() &&
        fresh.count(change.path))
      change.type = Change::Type::kNoted;
  }
  if (std::exchange(isStarted_, true) || settings_.snapshotUse == Use::kNone) {
    flush();
    return output_.send({Notice::Kind::kReply, id});
  }
  if (settings_.snapshotUse == Use::kWrite) return output_.begin(id, encodeSnapshot(*roots_, top_));
  constexpr const char* kStates[] = {"loaded", "missing", "damaged", "other-roots",
                                     "other-version"};
  output_.send({Notice::Kind::kSnapshot, 0, {}, 0, {kStates[static_cast<int>(snapshotState_)]}});
  flush();
  output_.begin(id, {});
}

}  // namespace hoststate::watch
