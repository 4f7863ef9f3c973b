#include "watch/model/tree.h"

namespace hoststate::watch {
namespace {

constexpr size_t kMostUnindexed = 32;

size_t hashOf(std::string_view name) { return std::hash<std::string_view>()(name); }

}  // namespace

Directory::~Directory() {
  std::vector<std::unique_ptr<Directory>> doomed;
  const auto strip = [&doomed](Directory& directory) {
    for (Entry& entry : directory.entries_) {
      if (entry.directory) doomed.push_back(std::move(entry.directory));
    }
  };
  strip(*this);
  while (!doomed.empty()) {
    const std::unique_ptr<Directory> next = std::move(doomed.back());
    doomed.pop_back();
    strip(*next);
  }
}

Entry* Directory::find(std::string_view wanted, size_t guess) {
  if (guess < entries_.size() && entries_[guess].name == wanted) return &entries_[guess];
  if (!index_ && entries_.size() <= kMostUnindexed) {
    for (Entry& entry : entries_) {
      if (entry.name == wanted) return &entry;
    }
    return nullptr;
  }
  if (!index_) {
    index_ = std::make_unique<Index>(entries_.size());
    for (size_t i = 0; i < entries_.size(); ++i) index_->emplace(hashOf(entries_[i].name), i);
  }
  for (auto [slot, end] = index_->equal_range(hashOf(wanted)); slot != end; ++slot) {
    if (entries_[slot->second].name == wanted) return &entries_[slot->second];
  }
  return nullptr;
}

Entry& Directory::add(Entry entry) {
  if (entry.stats.isDirectory() && !entry.directory)
    entry.directory = std::make_unique<Directory>();
  if (entry.directory) {
    entry.directory->parent = this;
    entry.directory->name = entry.name;
  }
  if (index_) index_->emplace(hashOf(entry.name), entries_.size());
  return entries_.emplace_back(std::move(entry));
}

Directory::Index::iterator Directory::slotOf(size_t position) {
  auto slot = index_->equal_range(hashOf(entries_[position].name)).first;
  while (slot->second != position) ++slot;
  return slot;
}

Entry Directory::take(Entry& entry) {
  const size_t position = &entry - entries_.data();
  const size_t last = entries_.size() - 1;
  if (index_) {
    index_->erase(slotOf(position));
    if (position != last) slotOf(last)->second = static_cast<uint32_t>(position);
  }
  Entry taken = std::move(entry);
  if (position != last) entry = std::move(entries_.back());
  entries_.pop_back();
  if (entries_.empty()) {
    entries_.shrink_to_fit();
    index_.reset();
  }
  return taken;
}

bool Directory::contains(const Directory* other) const {
  while (other && other != this) other = other->parent;
  return other != nullptr;
}

std::string Directory::path() const {
  std::vector<const Directory*> chain;
  for (const Directory* at = this; !at->isTop(); at = at->parent) chain.push_back(at);
  if (chain.empty()) return {};
  std::string text = chain.back()->name;
  for (size_t i = chain.size() - 1; i-- > 0;) appendName(text, chain[i]->name);
  return text;
}

std::string Directory::pathOf(std::string_view child) const {
  return isTop() ? std::string(child) : childPath(path(), child);
}

void moveEntry(const Place& from, const Place& to) {
  Entry* entry = from.entry();
  if (!entry) return;
  Entry taken = from.directory->take(*entry);
  taken.name = to.name;
  if (to.directory && !to.entry()) to.directory->add(std::move(taken));
}

Place placeOf(Directory& top, std::string_view root, std::string_view path) {
  if (root.empty()) return {};
  Place place{&top, std::string(root)};
  path.remove_prefix(root.size());
  for (std::string_view name; place.directory && !(name = takeName(path)).empty();) {
    const Entry* entry = place.entry();
    place = {entry ? entry->directory.get() : nullptr, std::string(name)};
  }
  return place;
}

}  // namespace hoststate::watch
