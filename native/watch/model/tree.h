// The tree of names and stats that net changes are worked out on. It makes no syscall.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "watch/model/clock.h"
#include "watch/model/paths.h"

namespace hoststate::watch {

struct Stats {
  static constexpr int kFilesystemBits = 30;

  Stats() : filesystem(0), keepsInodes(0), isMountPoint(0) {}

  uint64_t inode = 0;
  int64_t size = 0;
  Stamp mtime = 0;
  Stamp ctime = 0;
  Stamp birth = 0;  // 0 where the filesystem has none
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t links = 0;
  uint32_t device = 0;  // 0 when unknown: it does not outlast a boot, so no snapshot has it
  uint32_t filesystem : kFilesystemBits;  // see scan/filesystem.h; 0 when unknown
  uint32_t keepsInodes : 1;               // the filesystem gives it the same number at each mount
  uint32_t isMountPoint : 1;

  bool isDirectory() const { return S_ISDIR(mode); }
  bool isSameKind(const Stats& other) const { return (mode & S_IFMT) == (other.mode & S_IFMT); }
  // The birth time tells an inode from a later one with its number.
  bool isSameInode(const Stats& other) const {
    return inode == other.inode && birth == other.birth && isSameKind(other) &&
           (filesystem == other.filesystem || filesystem == 0 || other.filesystem == 0);
  }
  bool hasSameMount(const Stats& other) const {
    return filesystem == other.filesystem && keepsInodes == other.keepsInodes &&
           isMountPoint == other.isMountPoint;
  }
  bool hasSameAccess(const Stats& other) const {
    return mode == other.mode && uid == other.uid && gid == other.gid;
  }
  // All that a rename leaves alone.
  bool looksLike(const Stats& other) const {
    return size == other.size && mtime == other.mtime && hasSameAccess(other);
  }
};

class Directory;

struct Entry {
  enum Flag : uint16_t {
    kRacy = 1,      // a write may leave its stats as they are: it has a writer, or coarse stamps
    kStale = 2,     // the consumer may have other contents
    kUnsure = 4,    // the consumer may or may not have it
    kMixed = 8,     // the consumer may have something of another kind
    kStored = 15,   // the flags that a snapshot keeps
    kWritten = 16,  // the back end heard of a write or a close
    // Of a file that a scan found:
    kProbed = 32,  // a lease told whether it has a writer
    kHasWriter = 64,
    kNoLease = 128,  // one was tried, and could not tell
    kCoarse = 256,   // its stamps are whole seconds or so, and of just now
  };

  bool has(int anyOf) const { return (flags & anyOf) != 0; }

  std::string name;
  Stats stats;
  std::unique_ptr<Directory> directory = {};  // exactly if it is one
  uint32_t toldIn = 0;                        // the batch that last reported it
  uint16_t flags = 0;
};

// What whoever fills the tree keeps for a directory.
struct OwnerData {
  virtual ~OwnerData() = default;
};

// Paths are not stored, so a rename is one step. The top directory holds the roots, each under its
// whole path. A pointer to an entry lasts until its directory is next added to or taken from.
class Directory {
 public:
  // Why a scan has no entry for a name that may well be there.
  enum class Omission : uint8_t {
    kIgnoredFile,
    kIgnoredDirectory,
    kGitIgnoredFile,
    kGitIgnoredDirectory,
    kUnknown,
  };

  Directory() = default;
  Directory(const Directory&) = delete;
  ~Directory();

  // `guess` is where it is likely to be: two listings mostly have one order.
  Entry* find(std::string_view name, size_t guess = 0);
  // The name must be new. Gives a directory's entry its `Directory` if it has none.
  Entry& add(Entry entry);
  Entry take(Entry& entry);
  void reserve(size_t count) { entries_.reserve(count); }
  // For looking, and for changing anything but a name.
  std::vector<Entry>& entries() { return entries_; }
  const std::vector<Entry>& entries() const { return entries_; }

  bool isTop() const { return parent == nullptr; }
  bool contains(const Directory* other) const;
  std::string path() const;
  std::string pathOf(std::string_view name) const;

  Directory* parent = nullptr;
  std::string name;
  std::unique_ptr<OwnerData> ownerData;
  bool isDropped = false;

  // Of a directory that a scan made.
  bool isListed = false;       // otherwise nothing is known of what is in it
  bool isBeyondDepth = false;  // all that is in it is ignored
  std::vector<std::pair<std::string, Omission>> omitted;

 private:
  using Index = std::unordered_multimap<size_t, uint32_t>;  // hash of a name -> position
  Index::iterator slotOf(size_t position);

  std::vector<Entry> entries_;
  std::unique_ptr<Index> index_;  // built once a large directory is searched
};

// Visits `top` and all below it, parents first. No recursion: others decide how deep a tree is.
template <typename Visit>
void forEachDirectory(Directory& top, Visit visit) {
  for (std::vector<Directory*> stack{&top}; !stack.empty();) {
    Directory& directory = *stack.back();
    stack.pop_back();
    visit(directory);
    for (Entry& entry : directory.entries()) {
      if (entry.directory) stack.push_back(entry.directory.get());
    }
  }
}

// Where an entry is, or would be.
struct Place {
  Directory* directory = nullptr;
  std::string name;

  Entry* entry() const { return directory ? directory->find(name) : nullptr; }
  bool operator<(const Place& other) const {
    if (directory == other.directory) return name < other.name;
    return std::less<const Directory*>()(directory, other.directory);
  }
};

// Erases the places in `directory` from a map of places, calling `visit` for each first.
template <typename Places, typename Visit>
void eraseIn(Places& places, Directory* directory, Visit visit) {
  auto each = places.lower_bound({directory, {}});
  for (; each != places.end() && each->first.directory == directory; each = places.erase(each))
    visit(*each);
}

template <typename Places>
void eraseIn(Places& places, Directory* directory) {
  eraseIn(places, directory, [](const auto&) {});
}

// The place of `path`, which lies at or below `root`. It has no directory if that is missing.
Place placeOf(Directory& top, std::string_view root, std::string_view path);

// The nearest of `roots`, a set or map of paths, at or above `path`. Empty if there is none.
template <typename Roots>
std::string_view nearestRoot(const Roots& roots, std::string_view path) {
  while (!path.empty() && roots.find(path) == roots.end()) path = parentPath(path);
  return path;
}

// Where a root's entry belongs if it is only part of the nearest root above it.
template <typename Roots>
Place placeInOuterRoot(Directory& top, const Roots& roots, std::string_view root) {
  const Place place = placeOf(top, nearestRoot(roots, parentPath(root)), root);
  return place.name == ".." ? Place{} : place;
}

// Moves the entry at `from`, if any. It is dropped if `to` has no directory or is taken.
void moveEntry(const Place& from, const Place& to);

// One step from one tree to another. Applied in order, they give the second tree.
struct Change {
  // The last two are for the snapshot alone. A snapshot has these numbers.
  enum class Type : uint8_t { kAdded, kChanged, kRemoved, kMoved, kNoted, kForgotten };

  bool isSilent() const { return type >= Type::kNoted; }

  Type type;
  uint16_t flags;
  Stats stats;
  std::string path;
  std::string from = {};
  // No snapshot has these.
  int pid = 0;
  bool isSettled = true;
};

}  // namespace hoststate::watch
