#include "watch/scan/gitignore.h"

#include <fnmatch.h>

#include <algorithm>

#include "watch/model/paths.h"

namespace hoststate::watch {
namespace {

using Names = std::vector<std::string>;

Names split(std::string_view path) {
  Names names;
  for (std::string_view name; !(name = takeName(path)).empty();) names.emplace_back(name);
  return names;
}

bool matchesName(const std::string& glob, const std::string& name, int flags) {
  return fnmatch(glob.c_str(), name.c_str(), flags) == 0;
}

// Only the last "**" is ever tried again, so no pattern takes exponential time.
bool matchesPath(const Names& parts, const Names& names, int flags) {
  size_t part = 0, name = 0, retryPart = 0, retryName = 0;
  while (name < names.size()) {
    if (part < parts.size() && parts[part] == "**") {
      retryPart = ++part;
      retryName = name;
    } else if (part < parts.size() && matchesName(parts[part], names[name], flags)) {
      ++part;
      ++name;
    } else if (retryPart > 0) {
      part = retryPart;
      name = ++retryName;
    } else {
      return false;
    }
  }
  return part == parts.size();
}

// A space after an odd number of backslashes stays.
std::string_view withoutTrailingSpaces(std::string_view line) {
  size_t end = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == ' ') continue;
    i += line[i] == '\\';
    end = i + 1;
  }
  return line.substr(0, end);
}

}  // namespace

GitRules::Ptr GitRules::start(Repository repository, std::string_view path, std::string prefix) {
  auto rules = std::make_shared<GitRules>();
  const size_t pathBytes = path == "/" ? 1 : path.size() + 1;
  rules->tree_ = std::make_shared<Tree>(Tree{std::move(repository), pathBytes, std::move(prefix)});
  return rules;
}

GitRules::Ptr GitRules::withPatterns(const Ptr& outer, std::string_view text, size_t baseBytes) {
  if (text.empty() || outer->isExcluded_) return outer;
  auto rules = std::make_shared<GitRules>();
  rules->tree_ = outer->tree_;
  rules->outer_ = outer;
  rules->baseBytes_ = baseBytes;
  if (text.substr(0, 3) == "\xEF\xBB\xBF") text.remove_prefix(3);
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
    rules->addPattern(withoutTrailingSpaces(line));
  }
  return rules;
}

void GitRules::addPattern(std::string_view line) {
  if (line.empty() || line[0] == '#' || line.find("//") != line.npos) return;
  const bool isNegated = line[0] == '!';
  line.remove_prefix(isNegated);
  const bool isForDirectories = !line.empty() && line.back() == '/';
  line.remove_suffix(isForDirectories);
  Pattern pattern{split(line), line.find('/') != line.npos, isNegated, isForDirectories};
  if (pattern.parts.empty()) return;
  for (std::string& part : pattern.parts) {
    if (part.size() > 2 && part.find_first_not_of('*') == part.npos) part = "**";
  }
  // "a/**" is all that is in a, and not a itself.
  if (pattern.isAnchored && pattern.parts.back() == "**") pattern.parts.emplace_back("*");
  patterns_.push_back(std::move(pattern));
}

GitRules::Ptr GitRules::enter(const Ptr& outer, std::string_view path) {
  if (outer->isExcluded_ || !outer->excludes(outer->relative(path), true)) return outer;
  auto rules = std::make_shared<GitRules>();
  rules->tree_ = outer->tree_;
  rules->isExcluded_ = true;
  return rules;
}

std::string GitRules::relative(std::string_view path) const {
  return std::string(tree_->prefix).append(path.substr(std::min(tree_->pathBytes, path.size())));
}

bool GitRules::excludes(std::string_view relativePath, bool isDirectory) const {
  if (isExcluded_) return true;
  const int flags = tree_->repository.ignoresCase ? FNM_CASEFOLD : 0;
  for (const GitRules* file = this; file->outer_; file = file->outer_.get()) {
    if (file->baseBytes_ >= relativePath.size()) continue;
    const Names names = split(relativePath.substr(file->baseBytes_));
    for (auto each = file->patterns_.rbegin(); each != file->patterns_.rend(); ++each) {
      if (names.empty() || (each->isForDirectories && !isDirectory)) continue;
      if (each->isAnchored ? matchesPath(each->parts, names, flags)
                           : matchesName(each->parts[0], names.back(), flags)) {
        return !each->isNegated;
      }
    }
  }
  return false;
}

bool GitRules::ignores(std::string_view path, bool isDirectory) const {
  if (path.substr(path.rfind('/') + 1) == ".git") return true;
  const std::string inTree = relative(path);
  return excludes(inTree, isDirectory) && !tree_->repository.index.tracks(inTree, isDirectory);
}

}  // namespace hoststate::watch
