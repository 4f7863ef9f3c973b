#include "watch/events/node.h"

#include <algorithm>
#include <functional>

namespace hoststate::watch::events {
namespace {

constexpr uint32_t kMostUnindexed = 16;

size_t hashOf(std::string_view name) { return std::hash<std::string_view>()(name); }

}  // namespace

uint64_t Entry::fingerprint() const {
  uint64_t value = 0;
  if (lengthField() & kHasFingerprint)
    std::memcpy(&value, at_ + kHeaderBytes + nameBytes(), sizeof value);
  return value;
}

Node* Entry::node() const {
  Node* node = nullptr;
  if (isDirectory()) std::memcpy(&node, at_ + kHeaderBytes + nameBytes(), sizeof node);
  return node;
}

NodePtr Entry::exchangeNode(NodePtr node) {
  NodePtr previous(this->node());
  const Node* raw = node.release();
  if (isDirectory()) std::memcpy(at_ + kHeaderBytes + nameBytes(), &raw, sizeof raw);
  return previous;
}

Entry Entries::find(std::string_view name) {
  if (index_.empty() && count_ + erased_ <= kMostUnindexed) {
    Entry found;
    forEach([&](Entry entry) {
      if (entry.name() == name) found = entry;
    });
    return found;
  }
  if (index_.empty()) buildIndex();
  const size_t mask = index_.size() - 1;
  for (size_t slot = hashOf(name) & mask; index_[slot] != 0; slot = (slot + 1) & mask) {
    const Entry entry(&bytes_[index_[slot] - 1]);
    if (!entry.has(Entry::kErased) && entry.name() == name) return entry;
  }
  return Entry();
}

Entry Entries::add(std::string_view name, uint8_t flags, NodePtr node, uint64_t fingerprint) {
  const size_t offset = bytes_.size();
  const auto length = static_cast<uint16_t>(name.size());
  const uint16_t field = length | (fingerprint ? Entry::kHasFingerprint : 0);
  bytes_.resize(offset + Entry::kHeaderBytes + length +
                (node          ? sizeof(Node*)
                 : fingerprint ? sizeof fingerprint
                               : 0));
  Entry entry(&bytes_[offset]);
  entry.set(node ? flags | Entry::kDirectory : flags & ~Entry::kDirectory);
  std::memcpy(entry.at_ + 1, &field, sizeof field);
  if (fingerprint)
    std::memcpy(entry.at_ + Entry::kHeaderBytes + length, &fingerprint, sizeof fingerprint);
  std::memcpy(entry.at_ + Entry::kHeaderBytes, name.data(), length);
  if (node) entry.exchangeNode(std::move(node));
  ++count_;
  if (index_.empty()) return entry;
  if ((count_ + erased_) * size_t{2} > index_.size()) {
    buildIndex();
  } else {
    addToIndex(entry);
  }
  return entry;
}

NodePtr Entries::erase(Entry entry) {
  NodePtr node = entry.exchangeNode(nullptr);
  entry.set(Entry::kErased);
  // The slot is given up at once, or a name that comes and goes would make one long chain.
  if (!index_.empty()) {
    const size_t mask = index_.size() - 1;
    size_t hole = hashOf(entry.name()) & mask;
    while (&bytes_[index_[hole] - 1] != entry.at_) hole = (hole + 1) & mask;
    for (size_t slot = (hole + 1) & mask; index_[slot] != 0; slot = (slot + 1) & mask) {
      const size_t home = hashOf(Entry(&bytes_[index_[slot] - 1]).name());
      if (((slot - home) & mask) < ((slot - hole) & mask)) continue;
      index_[hole] = index_[slot];
      hole = slot;
    }
    index_[hole] = 0;
  }
  if (++erased_ > --count_) compact();
  return node;
}

void Entries::takeFrom(Entries& other) {
  *this = Entries();
  bytes_ = other.bytes_;
  count_ = other.count_;
  erased_ = other.erased_;
  other.bytes_.clear();
  other.index_.clear();
  other.count_ = other.erased_ = 0;
}

Entry Entries::setFingerprint(Entry file, uint64_t fingerprint) {
  if (file.fingerprint() == fingerprint) return file;
  const std::string name(file.name());
  const uint8_t flags = file.flags();
  erase(file);
  return add(name, flags, nullptr, fingerprint);
}

void Entries::buildIndex() {
  size_t slots = 64;
  while (slots < (count_ + erased_) * size_t{3}) slots *= 2;
  index_.assign(slots, 0);
  forEach([this](Entry entry) { addToIndex(entry); });
}

void Entries::addToIndex(Entry entry) {
  const size_t mask = index_.size() - 1;
  size_t slot = hashOf(entry.name()) & mask;
  while (index_[slot] != 0) slot = (slot + 1) & mask;
  index_[slot] = static_cast<uint32_t>(entry.at_ - bytes_.data() + 1);
}

void Entries::compact() {
  std::vector<char> kept;
  forEach([&](Entry entry) { kept.insert(kept.end(), entry.at_, entry.at_ + entry.bytes()); });
  bytes_ = std::move(kept);
  index_ = std::vector<uint32_t>();
  erased_ = 0;
}

void Node::clear() {
  std::vector<NodePtr> doomed;
  const auto strip = [&doomed](Node& node) {
    node.entries.forEach([&](Entry entry) {
      if (entry.node()) doomed.push_back(entry.exchangeNode(nullptr));
    });
    node.entries = Entries();
  };
  strip(*this);
  while (!doomed.empty()) {
    const NodePtr node = std::move(doomed.back());
    doomed.pop_back();
    strip(*node);
  }
}

bool Node::contains(const Node* other) const {
  while (other && other != this) other = other->parent;
  return other != nullptr;
}

void Node::appendPath(std::string& base, const Node* above) const {
  const Node* top = this;
  size_t added = 0;
  for (; top->parent && top != above; top = top->parent) added += top->name.size() + 1;
  if (added > 0 && base == "/") base.clear();
  size_t end = base.size() + added;
  base.resize(end, '/');
  for (const Node* node = this; node != top; node = node->parent) {
    end -= node->name.size();
    std::memcpy(&base[end--], node->name.data(), node->name.size());
  }
}

}  // namespace hoststate::watch::events
