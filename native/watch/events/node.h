#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "watch/scan/listing.h"

namespace hoststate::watch::events {

struct Node;
struct Root;
using NodePtr = std::unique_ptr<Node>;

// One name in a directory. It points into its `Entries`, and any change to those invalidates it.
class Entry {
 public:
  enum Flag : uint8_t {
    kDirectory = 1,
    kSpecial = 2,      // known to be no regular file
    kOpen = 4,         // made or written, and not yet closed
    kUninspected = 8,  // arrived from where its writes could not be seen
    kWritten =
        16,  // a scan found that its contents may have changed; with kOpen, see `mayBeLinked`
    kTouched = 32,  // its attributes may have changed; in the tree, it may be another inode
    kErased = 64,
    kHasWriter = 128,  // a scan found it open for writing, so a real close is to come
  };

  explicit Entry(char* at = nullptr) : at_(at) {}
  explicit operator bool() const { return at_ != nullptr; }

  uint8_t flags() const { return static_cast<uint8_t>(at_[0]); }
  bool has(int anyOf) const { return (flags() & anyOf) != 0; }
  void set(int added) { at_[0] = static_cast<char>(flags() | added); }
  void clear(int removed) { at_[0] = static_cast<char>(flags() & ~removed); }
  bool isDirectory() const { return has(kDirectory); }
  // It was created and no write was heard of, so link(2) may have given a name to a written file.
  bool mayBeLinked() const { return has(kOpen) && has(kWritten); }
  std::string_view name() const { return {at_ + kHeaderBytes, nameBytes()}; }

  // Of the stats of a file that is polled, or of the watch of one that has its own. Otherwise 0.
  uint64_t fingerprint() const;
  // Null for a file.
  Node* node() const;
  NodePtr exchangeNode(NodePtr node);

 private:
  friend class Entries;
  static constexpr size_t kHeaderBytes = 3;

  static constexpr uint16_t kHasFingerprint = 0x8000;  // beside the length of the name

  uint16_t lengthField() const {
    uint16_t field;
    std::memcpy(&field, at_ + 1, sizeof field);
    return field;
  }
  size_t nameBytes() const { return lengthField() & ~kHasFingerprint; }
  size_t bytes() const {
    return kHeaderBytes + nameBytes() + (isDirectory() ? sizeof(Node*) : 0) +
           (lengthField() & kHasFingerprint ? sizeof(uint64_t) : 0);
  }

  char* at_;
};

// The names in one directory, packed end to end: three bytes more than its name for a file.
// A hash index is built only once a large directory is searched.
class Entries {
 public:
  bool empty() const { return count_ == 0; }
  Entry find(std::string_view name);
  // The name must be new. With a node, the entry is a directory and owns it.
  Entry add(std::string_view name, uint8_t flags, NodePtr node = nullptr, uint64_t fingerprint = 0);
  // Returns the entry, which may have moved.
  Entry setFingerprint(Entry file, uint64_t fingerprint);
  NodePtr erase(Entry entry);
  // Takes a copy of exactly the size needed, and leaves `other` empty with its room kept.
  void takeFrom(Entries& other);

  // `visit` must not add or erase.
  template <typename Visit>
  void forEach(Visit visit) {
    for (size_t offset = 0; offset < bytes_.size();) {
      const Entry entry(&bytes_[offset]);
      offset += entry.bytes();
      if (!entry.has(Entry::kErased)) visit(entry);
    }
  }

 private:
  void buildIndex();
  void addToIndex(Entry entry);
  void compact();

  std::vector<char> bytes_;
  std::vector<uint32_t> index_;  // open addressing; an offset plus one, or 0
  uint32_t count_ = 0;
  uint32_t erased_ = 0;
};

// A directory in the tree, or a root that is a file. Paths are never stored, so a rename is one
// step.
struct Node {
  enum class State : uint8_t { kUnarmed, kArmed, kSkipped, kFailed };

  Node(Node* parent, std::string_view name, State state = State::kUnarmed)
      : parent(parent), name(name), state(state) {}
  Node(const Node&) = delete;
  ~Node() { clear(); }

  void clear();
  bool isArmed() const { return state == State::kArmed; }
  bool isLink() const { return parent && info && info->extra && !info->extra->realPath.empty(); }
  bool contains(const Node* other) const;
  // Appends "/a/b" to `base`, the path of `above` or else of the top node.
  void appendPath(std::string& base, const Node* above = nullptr) const;

  Node* parent;
  Root* root = nullptr;       // of the top node only
  Node* nextAlias = nullptr;  // the same inode under another name
  std::string name;
  Entries entries;
  std::unique_ptr<ScanInfo>
      info;  // only with git's rules, or of a root, or at or below a followed link
  int wd = -1;
  uint32_t listedInPass = 0;
  uint32_t access = 0;  // a hash of its mode and owner when listed; 0 after any attrib event
  uint16_t error = 0;   // the errno last reported
  State state;
  bool isPolled = false;  // it is armed with no watch, and so is all below it
};

inline Node*& nextAlias(Node& node) { return node.nextAlias; }

// Where an entry is, or would be. A root has its path for a name, and no directory.
struct Place {
  Node* directory = nullptr;
  std::string name;

  bool operator<(const Place& other) const {
    return directory == other.directory ? name < other.name
                                        : std::less<const Node*>()(directory, other.directory);
  }
};

// Visits `top` and all below it, parents first. No recursion: others decide how deep a tree is.
template <typename Visit>
void forEachNode(Node* top, Visit visit) {
  std::vector<Node*> stack;
  for (Node* node = top;; stack.pop_back()) {
    visit(node);
    node->entries.forEach([&](Entry entry) {
      if (entry.node()) stack.push_back(entry.node());
    });
    if (stack.empty()) return;
    node = stack.back();
  }
}

}  // namespace hoststate::watch::events
