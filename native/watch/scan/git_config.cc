#include "watch/scan/git_config.h"

#include <algorithm>
#include <cstdlib>

#include "watch/model/paths.h"

namespace hoststate::watch {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string environment(const char* name, std::string otherwise = {}) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& each : lower) each = each >= 'A' && each <= 'Z' ? each - 'A' + 'a' : each;
  return lower;
}

bool isTrue(const std::string& value) {
  const std::string lower = lowered(value);
  return !lower.empty() && lower != "false" && lower != "no" && lower != "off" && lower != "0";
}

std::string_view takeUntil(std::string_view& text, size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

// To the end of the line, without quotes, escapes, a comment or the spaces around it.
std::string takeValue(std::string_view& text) {
  std::string value;
  size_t kept = 0;
  for (bool isQuoted = false; !text.empty() && text[0] != '\n';) {
    const char next = takeUntil(text, 1)[0];
    if (next == '"') {
      isQuoted = !isQuoted;
    } else if (next == '\\') {
      const std::string_view escaped = takeUntil(text, text.substr(0, 2) == "\r\n" ? 2 : 1);
      if (escaped.find('\n') == escaped.npos) kept = (value += escaped).size();
    } else if (!isQuoted && (next == '#' || next == ';')) {
      takeUntil(text, text.find('\n'));
    } else if (isQuoted || kSpaces.find(next) == kSpaces.npos) {
      kept = (value += next).size();
    } else if (kept > 0) {
      value += next;
    }
  }
  return value.substr(0, kept);
}

}  // namespace

GitConfig GitConfig::fromEnvironment() {
  GitConfig config;
  config.home = environment("HOME");
  const std::string user = environment("XDG_CONFIG_HOME", config.home + "/.config") + "/git";
  config.excludesFile = user + "/ignore";
  if (!isTrue(environment("GIT_CONFIG_NOSYSTEM")))
    config.files.push_back(environment("GIT_CONFIG_SYSTEM", "/etc/gitconfig"));
  const std::string global = environment("GIT_CONFIG_GLOBAL");
  if (global.empty()) config.files.push_back(user + "/config");
  config.files.push_back(global.empty() ? config.home + "/.gitconfig" : global);
  return config;
}

std::vector<std::string> GitConfig::read(std::string_view text) {
  if (text.substr(0, 3) == "\xEF\xBB\xBF") text.remove_prefix(3);
  std::vector<std::string> includes;
  std::string section;
  while (takeUntil(text, text.find_first_not_of(kSpaces)), !text.empty()) {
    if (text[0] == '[') {
      section = lowered(takeUntil(text, text.find_first_of("]\n")).substr(1));
      takeUntil(text, 1);
      continue;
    }
    const std::string key =
        section + '.' + lowered(takeUntil(text, text.find_first_of(" \t\r\n=#;")));
    takeUntil(text, text.find_first_not_of(" \t"));
    const bool hasValue = !takeUntil(text, text.substr(0, 1) == "=").empty();
    const std::string value = takeValue(text);
    if (key == "core.excludesfile") excludesFile = value;
    if (key == "core.ignorecase") ignoresCase = !hasValue || isTrue(value);
    if (key == "extensions.objectformat") hashBytes = value == "sha256" ? 32 : 20;
    if (key == "include.path") includes.push_back(value);
  }
  return includes;
}

std::string GitConfig::resolve(const std::string& path, const std::string& directory) const {
  if (path.compare(0, 2, "~/") == 0) return home + path.substr(1);
  return path[0] == '/' ? path : childPath(directory, path);
}

}  // namespace hoststate::watch
