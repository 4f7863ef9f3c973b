#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "watch/model/paths.h"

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
    kWritten = 16,     // a scan found that its contents may have changed
    kTouched = 32,     // its attributes may have changed; in the tree, it may be another inode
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
  std::string_view name() const { return {at_ + kHeaderBytes, nameBytes()}; }

  // Null for a file.
  Node* node() const;
  NodePtr exchangeNode(NodePtr node);

 private:
  friend class Entries;
  static constexpr size_t kHeaderBytes = 3;

  size_t nameBytes() const {
    uint16_t length;
    std::memcpy(&length, at_ + 1, sizeof length);
    return length;
  }
  size_t bytes() const { return kHeaderBytes + nameBytes() + (isDirectory() ? sizeof(Node*) : 0); }

  char* at_;
};

// The names in one directory, packed end to end: three bytes more than its name for a file.
// A hash index is built only once a large directory is searched.
class Entries {
 public:
  bool empty() const { return count_ == 0; }
  Entry find(std::string_view name);
  // The name must be new. With a node, the entry is a directory and owns it.
  Entry add(std::string_view name, uint8_t flags, NodePtr node = nullptr);
  NodePtr erase(Entry entry);
  // Takes a copy of exactly the size needed, and leaves `other` empty with its room kept.
  void takeFrom(Entries& other);
  // For a listing that was read in parts, during which a name can be removed and come again.
  void eraseRepeats();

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
  bool contains(const Node* other) const;
  // Appends "/a/b" to `base`, the path of the top node. Returns that node.
  const Node* appendPath(std::string& base) const;

  Node* parent;
  Root* root = nullptr;       // of the top node only
  Node* nextAlias = nullptr;  // the same inode under another name
  std::string name;
  Entries entries;
  int wd = -1;
  uint32_t listedInPass = 0;
  uint32_t access = 0;  // a hash of its mode and owner when listed; 0 after any attrib event
  uint16_t error = 0;   // the errno last reported
  State state;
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
