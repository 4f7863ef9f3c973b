#include "watch/model/snapshot.h"

#include "watch/model/bytes.h"

namespace hoststate::watch {
namespace {

using Type = Change::Type;

constexpr std::string_view kMagic = "hoststat";
constexpr uint32_t kVersion = 2;
enum Record : uint8_t { kTree = 1, kChanges = 2, kMounts = 3 };
constexpr size_t kRecordHeadBytes = 9;
// Beside an entry's stored flags.
constexpr uint8_t kHasAccess = 16;
constexpr uint8_t kHasMount = 32;  // not in version 1

// Neighbours are much alike, so each is written as its difference from the one before.
class StatsCoder {
 public:
  void write(ByteWriter& out, const Stats& stats, uint16_t flags) {
    const bool hasAccess = !stats.hasSameAccess(last_) || stats.links != last_.links;
    const bool hasMount = !stats.hasSameMount(last_);
    out.fixed((flags & Entry::kStored) | (hasAccess ? kHasAccess : 0) | (hasMount ? kHasMount : 0),
              1);
    if (hasMount)
      out.number(uint64_t{stats.filesystem} << 2 | stats.keepsInodes << 1 | stats.isMountPoint);
    if (hasAccess) {
      for (const uint32_t value : {stats.mode, stats.uid, stats.gid, stats.links})
        out.number(value);
    }
    out.delta(stats.inode, last_.inode);
    out.number(stats.size);
    out.delta(stats.ctime, last_.ctime);
    out.delta(stats.mtime, stats.ctime);
    out.delta(stats.birth, last_.birth);
    last_ = stats;
  }

  const Stats& read(ByteReader& in, uint16_t& flags) {
    const uint64_t head = in.fixed(1);
    flags = head & Entry::kStored;
    if (head & kHasMount) {
      const uint64_t mount = in.number();
      last_.filesystem = mount >> 2;
      last_.keepsInodes = mount >> 1 & 1;
      last_.isMountPoint = mount & 1;
    }
    if (head & kHasAccess) {
      for (uint32_t* value : {&last_.mode, &last_.uid, &last_.gid, &last_.links}) {
        *value = static_cast<uint32_t>(in.number());
      }
    }
    last_.inode = in.delta(last_.inode);
    last_.size = in.number();
    last_.ctime = in.delta(last_.ctime);
    last_.mtime = in.delta(last_.ctime);
    last_.birth = in.delta(last_.birth);
    return last_;
  }

 private:
  Stats last_;
};

template <typename Fill>
std::string encodeRecord(Record kind, Fill fill) {
  ByteWriter out, head;
  out.bytes.resize(kRecordHeadBytes);
  fill(out);
  head.fixed(kind, 1);
  head.fixed(out.bytes.size() - kRecordHeadBytes, 8);
  out.bytes.replace(0, kRecordHeadBytes, head.bytes);
  out.fixed(crc32c(out.bytes), 4);
  return std::move(out.bytes);
}

void writeRoots(ByteWriter& out, const RootMounts& roots) {
  out.number(roots.size());
  for (const auto& [root, mount] : roots) {
    out.text(root);
    out.text(mount, root);
  }
}

RootMounts readRoots(ByteReader& in) {
  RootMounts roots;
  for (uint64_t count = in.number(); count > 0 && in.isSound(); --count) {
    std::string text;
    std::string& mount = roots[in.text(text)];
    mount = in.text(text);
  }
  return roots;
}

bool isName(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.find('/') == name.npos &&
         name.find('\0') == name.npos;
}

void readTree(ByteReader& in, Snapshot& snapshot) {
  snapshot.roots = readRoots(in);
  StatsCoder coder;
  std::string name;
  forEachDirectory(*snapshot.top, [&](Directory& directory) {
    uint64_t count = in.number();
    in.require(count <= in.left());
    if (in.isSound()) directory.reserve(count);
    for (; count > 0 && in.isSound(); --count) {
      Entry entry{in.text(name), {}};
      entry.stats = coder.read(in, entry.flags);
      in.require(directory.isTop() ? snapshot.roots.count(name) != 0 : isName(name));
      directory.add(std::move(entry));
    }
  });
}

// As the tracker does: a root inside another takes its part of the tree, or gives it back.
void changeRoots(Snapshot& snapshot, const RootMounts& roots) {
  Directory& top = *snapshot.top;
  for (const auto& [root, mount] : RootMounts(snapshot.roots)) {
    if (roots.count(root)) continue;
    snapshot.roots.erase(root);
    moveEntry({&top, root}, placeInOuterRoot(top, snapshot.roots, root));
  }
  for (const auto& [root, mount] : roots) {
    if (snapshot.roots.insert_or_assign(root, mount).second)
      moveEntry(placeInOuterRoot(top, snapshot.roots, root), {&top, root});
  }
}

// Applies changes, and remembers what each path has been since the last commit.
class Replay {
 public:
  explicit Replay(Snapshot& snapshot) : snapshot_(snapshot) {}

  void read(ByteReader& in, bool isCommitted) {
    StatsCoder coder;
    Change change{};
    while (in.left() > 0) {
      const uint64_t type = in.fixed(1);
      in.require(type <= static_cast<uint64_t>(Type::kForgotten));
      change.type = static_cast<Type>(type);
      in.text(change.path);
      if (change.type == Type::kMoved) in.text(change.from = change.path);
      change.stats = coder.read(in, change.flags);
      in.require(in.isSound() && apply(change, !isCommitted && !change.isSilent()));
    }
  }

  // In the order of their paths, so a directory is there before what it holds.
  void flagUncommitted() {
    for (const auto& [path, change] : uncommitted_) {
      const Place place = find(path);
      if (!place.directory) continue;
      Entry* entry = place.entry();
      if (entry && !entry->stats.isSameKind(change.stats)) {
        place.directory->take(*entry);
        entry = nullptr;
      }
      if (!entry) entry = &place.directory->add({place.name, change.stats});
      entry->flags |= change.flags;
    }
  }

 private:
  struct Uncommitted {
    Stats stats;  // a directory's, if it ever was one
    uint16_t flags;
  };

  Place find(std::string_view path) {
    Place place = placeOf(*snapshot_.top, nearestRoot(snapshot_.roots, path), path);
    return place.directory && (place.directory->isTop() || isName(place.name)) ? place : Place{};
  }

  void note(const std::string& path, const Entry& entry, uint8_t flag) {
    Uncommitted& known = uncommitted_.try_emplace(path, Uncommitted{entry.stats, 0}).first->second;
    known.flags |= flag | (entry.flags & Entry::kStored);
    if (!known.stats.isSameKind(entry.stats)) known.flags |= Entry::kMixed;
    if (entry.directory) known.stats = entry.stats;
  }

  void noteAllBelow(const std::string& path, const Entry& entry) {
    note(path, entry, Entry::kUnsure);
    if (!entry.directory) return;
    forEachDirectory(*entry.directory, [this](Directory& directory) {
      const std::string above = directory.path();
      for (const Entry& child : directory.entries())
        note(childPath(above, child.name), child, Entry::kUnsure);
    });
  }

  // Returns false if the change makes no sense.
  bool apply(const Change& change, bool isUncommitted) {
    Entry next;
    if (change.type == Type::kMoved) {
      const Place source = find(change.from);
      Entry* moved = source.entry();
      if (!moved || !moved->stats.isSameKind(change.stats)) return false;
      if (isUncommitted) noteAllBelow(change.from, *moved);
      next = source.directory->take(*moved);
    }
    const Place place = find(change.path);
    if (!place.directory) return false;
    const bool isPut = change.type != Type::kRemoved && change.type != Type::kForgotten;
    if (Entry* known = place.entry()) {
      if (isUncommitted) note(change.path, *known, isPut ? Entry::kStale : Entry::kUnsure);
      Entry taken = place.directory->take(*known);
      if (!next.directory && change.stats.isDirectory())
        next.directory = std::move(taken.directory);
    }
    if (!isPut) return true;
    const Entry& entry = place.directory->add(
        {place.name, change.stats, std::move(next.directory), 0, change.flags});
    if (isUncommitted && change.type == Type::kMoved) noteAllBelow(change.path, entry);
    if (isUncommitted && change.type == Type::kAdded) note(change.path, entry, Entry::kUnsure);
    return true;
  }

  Snapshot& snapshot_;
  std::map<std::string, Uncommitted> uncommitted_;
};

Snapshot unusable(SnapshotState state) {
  Snapshot snapshot;
  snapshot.state = state;
  return snapshot;
}

}  // namespace

std::string encodeHeader(uint64_t committed) {
  ByteWriter out{std::string(kMagic)};
  out.fixed(kVersion, 4);
  out.fixed(committed, 8);
  out.fixed(crc32c(out.bytes), 4);
  return std::move(out.bytes);
}

std::string encodeSnapshot(const RootMounts& roots, Directory& top) {
  const std::string record = encodeRecord(kTree, [&](ByteWriter& out) {
    writeRoots(out, roots);
    StatsCoder coder;
    std::string_view name;
    forEachDirectory(top, [&](const Directory& directory) {
      out.number(directory.entries().size());
      for (const Entry& entry : directory.entries()) {
        out.text(entry.name, name);
        name = entry.name;
        coder.write(out, entry.stats, entry.flags);
      }
    });
  });
  return encodeHeader(kSnapshotHeaderBytes + record.size()) + record;
}

std::string encodeChanges(const std::vector<Change>& changes) {
  return encodeRecord(kChanges, [&](ByteWriter& out) {
    StatsCoder coder;
    std::string_view path;
    for (const Change& change : changes) {
      out.fixed(static_cast<uint8_t>(change.type), 1);
      out.text(change.path, path);
      path = change.path;
      if (change.type == Type::kMoved) out.text(change.from, path);
      coder.write(out, change.stats, change.flags);
    }
  });
}

std::string encodeMounts(const RootMounts& roots) {
  return encodeRecord(kMounts, [&](ByteWriter& out) { writeRoots(out, roots); });
}

bool mayBeSnapshot(std::string_view bytes) {
  return bytes.substr(0, kMagic.size()) == kMagic.substr(0, bytes.size());
}

Snapshot decodeSnapshot(std::string_view bytes, bool withUncommitted) {
  ByteReader file(bytes);
  file.require(file.take(kMagic.size()) == kMagic);
  const uint64_t version = file.fixed(4);
  Snapshot snapshot;
  snapshot.committed = file.fixed(8);
  file.require(file.fixed(4) == crc32c(bytes.substr(0, kSnapshotHeaderBytes - 4)));
  if (file.isSound() && (version < 1 || version > kVersion))
    return unusable(SnapshotState::kOtherVersion);
  snapshot.isOldVersion = version < kVersion;
  if (!file.isSound() || snapshot.committed > bytes.size())
    return unusable(SnapshotState::kDamaged);

  Replay replay(snapshot);
  while (file.left() > 0) {
    const size_t start = bytes.size() - file.left();
    const bool isCommitted = start < snapshot.committed;
    if (!isCommitted && !withUncommitted) break;
    const uint64_t kind = file.fixed(1);
    ByteReader in(file.take(file.fixed(8)));
    file.require(file.fixed(4) == crc32c(bytes.substr(start, kRecordHeadBytes + in.left())));
    // A record that a crash cut short was never delivered.
    if (!file.isSound() && !isCommitted) break;
    in.require(file.isSound() && kind >= kTree && kind <= kMounts &&
               (kind == kTree) == (snapshot.treeEnd == 0));
    if (in.isSound() && kind == kTree) {
      readTree(in, snapshot);
      snapshot.treeEnd = bytes.size() - file.left();
    } else if (kind == kMounts) {
      changeRoots(snapshot, readRoots(in));
    } else {
      replay.read(in, isCommitted);
    }
    if (!in.isSound() || in.left() > 0) return unusable(SnapshotState::kDamaged);
  }
  if (snapshot.treeEnd == 0 || snapshot.committed < snapshot.treeEnd)
    return unusable(SnapshotState::kDamaged);
  replay.flagUncommitted();
  snapshot.state = SnapshotState::kLoaded;
  return snapshot;
}

}  // namespace hoststate::watch
