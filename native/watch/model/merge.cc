#include "watch/model/merge.h"

#include <algorithm>
#include <utility>

namespace hoststate::watch {
namespace {

using Omission = Directory::Omission;
using Type = Change::Type;

constexpr int kMustReport = Entry::kStale | Entry::kUnsure | Entry::kMixed;

bool isSame(const Entry& known, const Entry& found) {
  return known.stats.isSameInode(found.stats) && !known.has(Entry::kMixed);
}

// Whether there is anything to tell the consumer about an entry of the same kind.
bool hasChanged(const Entry& known, const Entry& found, bool hasMoved) {
  const Stats &before = known.stats, &now = found.stats;
  if (known.has(kMustReport)) return true;
  if (known.directory) return !before.hasSameAccess(now);
  if (!before.isSameInode(now) || !before.looksLike(now)) return true;
  if (known.has(Entry::kWritten) || found.has(Entry::kWritten)) return true;
  if (known.has(Entry::kRacy) && (hasMoved || !found.has(Entry::kRacy))) return true;
  // Without a birth time it may be a new file that got the number of a deleted one.
  if (hasMoved) return now.birth == 0;
  // A new ctime alone is a write whose mtime was set back, unless a link made or removed explains
  // it.
  return before.ctime != now.ctime && before.links == now.links;
}

// Whether the snapshot has to hear of something that is no change to the consumer.
bool needsNote(const Entry& known, const Entry& found) {
  if (!known.stats.hasSameMount(found.stats)) return true;
  if (known.directory) return false;
  return known.stats.ctime != found.stats.ctime ||
         (found.has(Entry::kRacy) && !known.has(Entry::kRacy));
}

// Whether an inode with the number of one that left is surely that one, under a new name.
bool isMoveOf(const Entry& left, const Stats& now) {
  const Stats& before = left.stats;
  if (!before.isSameInode(now)) return false;
  // Only a snapshot's entries have no device.
  if (before.device == 0 ? !now.keepsInodes : before.device != now.device) return false;
  return left.directory || now.birth != 0 || before.looksLike(now);
}

// Visits an entry and all below it, each with the directory that holds it.
template <typename Visit>
void forEachEntry(Directory& directory, Entry& entry, Visit visit) {
  visit(directory, entry);
  if (!entry.directory) return;
  forEachDirectory(*entry.directory, [&](Directory& below) {
    for (Entry& child : below.entries()) visit(below, child);
  });
}

}  // namespace

void Merge::add(Directory& known, Directory& found, const std::vector<std::string>& names) {
  Pairs deeper;
  for (Entry& entry : found.entries()) compare(known, entry, 0, deeper);
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    if (!found.find(name) && known.find(name)) missing.push_back(name);
  }
  noteMissing(known, found, std::move(missing));
  compareBelow(std::move(deeper));
}

void Merge::compareBelow(Pairs pairs) {
  while (!pairs.empty()) {
    const auto [known, found] = pairs.back();
    pairs.pop_back();
    owner_.noteScanned(*known, *found);
    if (!found->isListed) continue;
    const size_t first = arrivals_.size();
    size_t matched = 0, position = 0;
    for (Entry& entry : found->entries()) matched += compare(*known, entry, position++, pairs);
    std::sort(arrivals_.begin() + first, arrivals_.end(),
              [](const Arrival& a, const Arrival& b) { return a.found->name < b.found->name; });
    if (known->entries().empty()) known->reserve(found->entries().size());
    if (matched == known->entries().size()) continue;
    std::vector<std::string> missing;
    for (const Entry& entry : known->entries()) {
      if (!found->find(entry.name)) missing.push_back(entry.name);
    }
    noteMissing(*known, *found, std::move(missing));
  }
}

// Returns whether the name is known.
bool Merge::compare(Directory& directory, Entry& found, size_t position, Pairs& deeper) {
  Entry* known = directory.find(found.name, position);
  if (S_ISREG(found.stats.mode)) owner_.annotate(directory, found);
  if (known && known->stats.isMountPoint && !found.stats.isMountPoint &&
      owner_.keepsUnmounted(directory, *known, false)) {
    suspend(*known);
    return true;
  }
  if (!known || !isSame(*known, found)) {
    arrivals_.push_back({&directory, &found});
    if (known) replaced_.push_back({&directory, found.name});
    return known != nullptr;
  }
  if (!sources_.empty() && sources_.erase(found.stats.inode)) wake(found.stats.inode);
  if (hasChanged(*known, found, false) || needsNote(*known, found)) {
    arrivals_.push_back({&directory, &found});
  } else {
    known->stats = found.stats;
    known->flags &= Entry::kStored;
  }
  if (known->directory) deeper.emplace_back(known->directory.get(), found.directory.get());
  return true;
}

void Merge::noteMissing(Directory& known, Directory& found, std::vector<std::string> names) {
  if (names.empty()) return;
  const bool isCarried = owner_.hasJustMoved(known);
  const std::map<std::string, Omission> omitted(found.omitted.begin(), found.omitted.end());
  for (std::string& name : names) {
    const auto why = omitted.find(name);
    const auto is = [&](Omission omission) {
      return why != omitted.end() && why->second == omission;
    };
    if (is(Omission::kUnknown)) continue;
    Entry& entry = *known.find(name);
    // Git's rules come and go with a checkout. The consumer has this path, and must hear if it
    // goes.
    if (!isCarried &&
        is(entry.directory ? Omission::kGitIgnoredDirectory : Omission::kGitIgnoredFile)) {
      suspend(entry);
      continue;
    }
    // What is still there and only ignored from now on was not removed.
    const bool isIgnored = found.isBeyondDepth || is(entry.directory ? Omission::kIgnoredDirectory
                                                                     : Omission::kIgnoredFile);
    if (!isIgnored && entry.stats.isMountPoint && owner_.keepsUnmounted(known, entry, false)) {
      suspend(entry);
      continue;
    }
    departures_.push_back({{&known, std::move(name)}, isIgnored && !isCarried});
  }
}

// Keeps an entry as the consumer knows it, with nothing below it watched.
void Merge::suspend(Entry& entry) {
  if (!entry.directory || !entry.directory->ownerData) return;
  forEachDirectory(*entry.directory, [this](Directory& each) { owner_.noteDropped(each); });
}

void Merge::findMoves() {
  if (arrivals_.empty() || (replaced_.empty() && departures_.empty())) return;
  std::unordered_map<uint64_t, Place> left;
  const auto offer = [&left](const Place& place) {
    Entry* top = place.entry();
    if (!top) return;
    forEachEntry(*place.directory, *top, [&left](Directory& directory, Entry& entry) {
      if (directory.isTop() || entry.has(Entry::kUnsure | Entry::kMixed)) return;
      left.try_emplace(entry.stats.inode, Place{&directory, entry.name});
    });
  };
  for (const Place& place : replaced_) offer(place);
  for (const Departure& departure : departures_) {
    if (!departure.isSilent) offer(departure.place);
  }
  for (const Arrival& arrival : arrivals_) {
    const Entry* known = arrival.directory->find(arrival.found->name);
    if (known && isSame(*known, *arrival.found)) continue;
    forEachEntry(*arrival.directory, *arrival.found, [&](Directory&, Entry& entry) {
      if (auto source = left.extract(entry.stats.inode)) sources_.insert(std::move(source));
    });
  }
}

void Merge::finish() {
  if (findsMoves_) findMoves();
  // A root below another comes after the directories that lead to it.
  const auto roots =
      std::stable_partition(arrivals_.begin(), arrivals_.end(), [](const Arrival& arrival) {
        return !arrival.directory->isTop() || arrival.directory->find(arrival.found->name);
      });
  const std::vector<Arrival> newRoots(roots, arrivals_.end());
  arrivals_.erase(roots, arrivals_.end());
  drain();
  for (const Arrival& root : newRoots) {
    arrivals_.push_back(root);
    drain();
  }

  std::vector<std::pair<std::string, const Departure*>> byPath;
  for (const Departure& departure : departures_) {
    byPath.emplace_back(departure.place.directory->pathOf(departure.place.name), &departure);
  }
  std::sort(byPath.begin(), byPath.end(),
            [](const auto& a, const auto& b) { return a.first > b.first; });
  for (const auto& [path, departure] : byPath) {
    const Place& place = departure->place;
    Entry* entry = place.directory->isDropped ? nullptr : place.entry();
    if (entry) remove(*place.directory, *entry, departure->isSilent);
  }
}

void Merge::drain() {
  while (!arrivals_.empty() || !waiting_.empty()) {
    if (arrivals_.empty()) {
      // A circle, as in an exchange. One of its inodes is reported as contents rather than moved.
      const uint64_t inode = waiting_.begin()->first;
      sources_.erase(inode);
      wake(inode);
    }
    const Arrival arrival = arrivals_.front();
    arrivals_.pop_front();
    if (!arrival.directory->isDropped) arrive(arrival);
  }
}

void Merge::wake(uint64_t inode) {
  while (const auto waiter = waiting_.extract(inode)) arrivals_.push_back(waiter.mapped());
}

void Merge::arrive(const Arrival& arrival) {
  Directory& directory = *arrival.directory;
  Entry& found = *arrival.found;
  Entry* known = directory.find(found.name);
  if (known && isSame(*known, found)) return update(directory, *known, found, false);
  if (known && known->stats.inode != found.stats.inode && sources_.count(known->stats.inode)) {
    waiting_.emplace(known->stats.inode, arrival);
    return;
  }
  if (move(arrival)) return;
  if (known && (!known->stats.isSameKind(found.stats) || known->has(Entry::kMixed))) {
    remove(directory, *std::exchange(known, nullptr), false);
  }

  if (known) {
    update(directory, *known, found, false);
  } else if (owner_.isBaseline(directory, found)) {
    Directory* below =
        directory.add({found.name, found.stats, std::move(found.directory), 0, found.flags})
            .directory.get();
    if (!below) return;
    forEachDirectory(*below, [this](Directory& each) {
      owner_.noteScanned(each, each);
      for (Entry& entry : each.entries()) {
        if (entry.has(Entry::kRacy)) owner_.annotate(each, entry);
      }
    });
    return;
  } else if (const Readiness readiness = owner_.readinessOf(directory, found);
             readiness != Readiness::kHeldBack) {
    known = &directory.add({found.name, found.stats, {}, 0, uint8_t(found.flags & Entry::kStored)});
    listUpdate(Type::kAdded, directory, *known, readiness);
  }
  if (known && known->directory) {
    compareBelow({{known->directory.get(), found.directory.get()}});
  }
}

// Returns false, with nothing done, unless it can be reported as a move.
bool Merge::move(const Arrival& arrival) {
  Directory& directory = *arrival.directory;
  const Entry& found = *arrival.found;
  const auto listed = sources_.find(found.stats.inode);
  if (listed == sources_.end() || directory.isTop()) return false;
  const Place source = listed->second;
  const Entry* left = source.directory->isDropped ? nullptr : source.entry();
  if (!left || !isMoveOf(*left, found.stats)) return false;
  std::string from = source.directory->pathOf(source.name);
  Entry* replaced = directory.find(found.name);
  if (replaced && replaced->directory && replaced->directory->contains(source.directory))
    return false;
  if (left->directory && (left->directory->contains(&directory) || owner_.hasRootBelow(from) ||
                          owner_.hasRootBelow(directory.pathOf(found.name)))) {
    return false;
  }

  // As in rename(2), a file takes the place of a file. Anything else is removed first.
  if (replaced && (replaced->directory || !replaced->stats.isSameKind(found.stats) ||
                   replaced->has(Entry::kMixed))) {
    remove(directory, *replaced, false);
  } else if (replaced) {
    if (replaced->stats.links > 1)
      linkedInodes_[replaced->stats.inode] |= replaced->has(Entry::kWritten);
    directory.take(*replaced);
  }
  owner_.noteMoving(source);
  Entry taken = source.directory->take(*source.entry());
  taken.name = found.name;
  Entry& moved = directory.add(std::move(taken));
  cachedDirectory_ = nullptr;
  const bool isChanged = hasChanged(moved, found, true);
  if (!isChanged) {
    moved.stats = found.stats;
    moved.flags |= found.flags & Entry::kRacy;
  }
  // In case the change is held back.
  if (isChanged) moved.flags |= Entry::kStale;
  list(Type::kMoved, directory, moved, std::move(from));
  if (isChanged) update(directory, moved, found, true);
  sources_.erase(found.stats.inode);
  wake(found.stats.inode);
  if (moved.directory) compareBelow({{moved.directory.get(), found.directory.get()}});
  return true;
}

void Merge::update(Directory& directory, Entry& known, const Entry& found, bool hasMoved) {
  const bool isChanged = hasChanged(known, found, hasMoved);
  const Readiness readiness =
      isChanged ? owner_.readinessOf(directory, found) : Readiness::kSettled;
  // The hint is used up.
  known.flags |= found.flags & Entry::kWritten;
  if (readiness == Readiness::kHeldBack) return;
  const Type type = known.has(Entry::kUnsure) ? Type::kAdded
                    : isChanged               ? Type::kChanged
                                              : Type::kNoted;
  if (!known.directory && std::max(known.stats.links, found.stats.links) > 1)
    linkedInodes_[known.stats.inode] |= known.has(Entry::kWritten);
  known.stats = found.stats;
  known.flags = (found.flags | (isChanged ? 0 : known.flags)) & Entry::kRacy;
  listUpdate(type, directory, known, readiness);
}

void Merge::listUpdate(Type type, Directory& directory, Entry& entry, Readiness readiness) {
  if (readiness == Readiness::kUnsettled) entry.flags |= Entry::kStale;
  list(type, directory, entry);
  changes_.back().isSettled = readiness == Readiness::kSettled;
}

void Merge::remove(Directory& directory, Entry& entry, bool isSilent) {
  std::vector<Directory*> below;
  if (entry.directory)
    forEachDirectory(*entry.directory, [&](Directory& each) { below.push_back(&each); });
  for (auto each = below.rbegin(); each != below.rend(); ++each) {
    for (Entry& child : (*each)->entries()) {
      if (isSilent) continue;
      if (child.stats.isMountPoint) owner_.keepsUnmounted(**each, child, true);
      list(Type::kRemoved, **each, child);
    }
    (*each)->isDropped = true;
    owner_.noteDropped(**each);
  }
  list(isSilent ? Type::kForgotten : Type::kRemoved, directory, entry);
  Entry taken = directory.take(entry);
  // Arrivals and departures may still point into it.
  if (taken.directory) dropped_.push_back(std::move(taken));
}

void Merge::list(Type type, const Directory& directory, Entry& entry, std::string from) {
  if (std::exchange(cachedDirectory_, &directory) != &directory) cachedPath_ = directory.path();
  std::string path = directory.isTop() ? entry.name : childPath(cachedPath_, entry.name);
  if (type == Type::kAdded || type == Type::kChanged) entry.toldIn = batch_;
  if (!entry.directory && entry.stats.links > 1)
    linkedInodes_[entry.stats.inode] |= entry.has(Entry::kWritten);
  changes_.push_back(
      {type, uint8_t(entry.flags & Entry::kStored), entry.stats, std::move(path), std::move(from)});
  if (!changes_.back().isSilent()) changes_.back().pid = owner_.pidOf(directory, entry.name);
}

}  // namespace hoststate::watch
