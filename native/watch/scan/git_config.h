#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hoststate::watch {

// The few of git's settings that decide what it ignores. See git-config(1).
struct GitConfig {
  // With the places that the environment names. For the JS thread, which may change it.
  static GitConfig fromEnvironment();

  // Takes the settings of one file over those so far. Returns the paths that it includes.
  std::vector<std::string> read(std::string_view text);
  // A path from a setting, made absolute.
  std::string resolve(const std::string& path, const std::string& directory) const;

  std::string home;
  std::vector<std::string> files;  // the system's and the user's, in the order to read them
  std::string excludesFile;
  bool ignoresCase = false;
  size_t hashBytes = 20;
};

}  // namespace hoststate::watch
