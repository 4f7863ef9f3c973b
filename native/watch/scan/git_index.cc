#include "watch/scan/git_index.h"

#include <algorithm>

#include "watch/model/bytes.h"

namespace hoststate::watch {
namespace {

using Paths = std::vector<std::string>;

constexpr size_t kStatBytes = 40;
constexpr uint64_t kHasMoreFlags = 0x4000;
// Version 4 can spell long paths in few bytes, so the file's size bounds nothing.
constexpr size_t kMostPathBytes = 1 << 30;

uint64_t bigEndian(ByteReader& in, int count) {
  uint64_t value = 0;
  for (const char byte : in.take(count)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// The offset encoding of git's packs.
uint64_t varint(ByteReader& in) {
  uint64_t byte = in.fixed(1), value = byte & 0x7f;
  while (byte & 0x80) value = (value + 1) << 7 | ((byte = in.fixed(1)) & 0x7f);
  return value;
}

// Reads the header and the entries of `bytes`, and leaves `in` at the extensions.
Paths readEntries(std::string_view bytes, ByteReader& in, size_t hashBytes) {
  in.require(in.take(4) == "DIRC");
  const uint64_t version = bigEndian(in, 4);
  in.require(version >= 2 && version <= 4);
  Paths paths;
  std::string path;
  size_t total = 0;
  for (uint64_t count = bigEndian(in, 4); count > 0 && in.isSound(); --count) {
    const size_t start = in.left();
    in.take(kStatBytes + hashBytes);
    if (bigEndian(in, 2) & kHasMoreFlags) in.take(2);
    const uint64_t dropped = version == 4 ? varint(in) : path.size();
    in.require(dropped <= path.size() && (total += path.size()) <= kMostPathBytes);
    if (!in.isSound()) break;
    path.resize(path.size() - dropped);
    path += in.take(bytes.substr(bytes.size() - in.left()).find('\0'));
    in.take(version == 4 ? 1 : 8 - (start - in.left()) % 8);
    paths.push_back(path);
  }
  return paths;
}

// Empties the paths whose bits are set in an EWAH bitmap.
void clearDeleted(ByteReader& in, Paths& paths) {
  in.take(4);
  uint64_t at = 0;
  const auto clear = [&](uint64_t from, uint64_t count) {
    for (uint64_t i = from; i < std::min<uint64_t>(from + count, paths.size()); ++i) paths[i] = {};
  };
  for (int64_t words = bigEndian(in, 4); words > 0 && in.isSound() && at < paths.size();) {
    const uint64_t marker = bigEndian(in, 8);
    const uint64_t run = (marker >> 1 & 0xffffffff) * 64;
    if (marker & 1) clear(at, run);
    at += run;
    words -= 1 + (marker >> 33);
    for (uint64_t literals = marker >> 33; literals > 0 && in.isSound(); --literals) {
      const uint64_t word = bigEndian(in, 8);
      for (int bit = 0; bit < 64; ++bit, ++at) clear(at, word >> bit & 1);
    }
  }
}

// Adds what a split index leaves to the shared one. Returns false if either is damaged.
bool addShared(std::string_view link, size_t hashBytes, const GitIndex::ReadShared& readShared,
               Paths& paths) {
  ByteReader in(link);
  const std::string_view hash = in.take(hashBytes);
  if (hash.find_first_not_of('\0') == hash.npos) return in.isSound();
  std::string name = "sharedindex.";
  for (const char byte : hash) {
    for (const int shift : {4, 0}) name += "0123456789abcdef"[byte >> shift & 15];
  }
  const std::string bytes = readShared(name);
  ByteReader sharedIn(bytes);
  Paths shared = readEntries(bytes, sharedIn, hashBytes);
  if (in.left() > 0) clearDeleted(in, shared);
  for (std::string& path : shared) paths.push_back(std::move(path));
  std::sort(paths.begin(), paths.end());
  return in.isSound() && sharedIn.isSound();
}

}  // namespace

std::optional<GitIndex> GitIndex::parse(std::string_view bytes, size_t hashBytes,
                                        const ReadShared& readShared) {
  ByteReader in(bytes);
  GitIndex index;
  index.paths_ = readEntries(bytes, in, hashBytes);
  while (in.left() > hashBytes) {
    const std::string_view kind = in.take(4);
    const std::string_view body = in.take(bigEndian(in, 4));
    if (kind == "link") in.require(addShared(body, hashBytes, readShared, index.paths_));
  }
  if (in.left() != hashBytes || !std::is_sorted(index.paths_.begin(), index.paths_.end()))
    return {};
  return index;
}

bool GitIndex::tracks(const std::string& path, bool isDirectory) const {
  // A submodule is a directory with an entry of its own.
  if (std::binary_search(paths_.begin(), paths_.end(), path)) return true;
  if (!isDirectory) return false;
  const std::string prefix = path + '/';
  const auto next = std::lower_bound(paths_.begin(), paths_.end(), prefix);
  return next != paths_.end() && next->compare(0, prefix.size(), prefix) == 0;
}

}  // namespace hoststate::watch
