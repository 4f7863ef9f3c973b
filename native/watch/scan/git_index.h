#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hoststate::watch {

// The paths that git tracks, from versions 2 to 4 of its index. See gitformat-index(5).
class GitIndex {
 public:
  // Gives the bytes of "sharedindex.HASH", for a split index.
  using ReadShared = std::function<std::string(const std::string& name)>;

  // Nothing if it is damaged. `hashBytes` is 20 for SHA-1 and 32 for SHA-256.
  static std::optional<GitIndex> parse(std::string_view bytes, size_t hashBytes,
                                       const ReadShared& readShared);

  // `path` is relative to the top of the work tree. A directory is tracked if anything in it is.
  bool tracks(const std::string& path, bool isDirectory) const;

 private:
  std::vector<std::string> paths_;  // sorted
};

}  // namespace hoststate::watch
