// Which names the scanner leaves out.
#include <dirent.h>

#include <algorithm>

#include "fs/walk.h"
#include "watch/scan/scanner.h"

namespace hoststate::watch {
namespace {

constexpr size_t kMostPerQuestion = 2048;

bool hasAny(std::string_view text, const std::vector<std::string>& parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [text](const std::string& part) { return text.find(part) != text.npos; });
}

}  // namespace

void Scanner::ignore(const Opened& opened, Name* first, size_t count, Question& question) {
  const Visit& visit = *opened.visit;
  if (visit.path.empty()) return;
  const Filter& filter = scope_.filter;
  const GitRules* rules = visit.inherited.gitRules.get();
  const bool mayAllMatch = (filter.nameParts.empty() && filter.pathParts.empty()) ||
                           hasAny(visit.path, filter.pathParts);
  for (Name* name = first; name != first + count; ++name) {
    const std::string_view text = textOf(*name);
    const bool isDirectory = name->type == DT_DIR;
    if (hasNestedRoots_ || scope_.gitignore) {
      const std::string path = childPath(visit.path, text);
      // A root below another is reported once, as a root.
      const bool isRoot = hasNestedRoots_ && scan_.roots->count(path);
      name->isIgnoredByGit = !isRoot && rules && rules->ignores(path, isDirectory);
      if (isRoot || name->isIgnoredByGit) {
        name->state = Found::State::kIgnored;
        continue;
      }
    }
    const bool mayBeEntered = isDirectory || (name->type == DT_LNK && scope_.followSymlinks);
    if (!filter || (filter.asks == Filter::Asks::kDirectories && !mayBeEntered)) continue;
    if (!mayAllMatch && !hasAny(text, filter.nameParts) && !hasAny(text, filter.pathParts))
      continue;
    question.paths.push_back(childPath(visit.path, text) + (isDirectory ? "/" : ""));
    question.names.push_back(name);
    if (question.names.size() == kMostPerQuestion) ask(question);
  }
}

void Scanner::ask(Question& question) {
  if (question.names.empty()) return;
  ++scan_.asking;
  const std::string answers = scan_.ask(std::exchange(question.paths, {}));
  --scan_.asking;
  for (size_t i = 0; i < question.names.size(); ++i) {
    if (answers[i]) question.names[i]->state = Found::State::kFiltered;
  }
  question.names.clear();
}

// By its directory's inode, since the two paths may be spelled in any way.
bool Scanner::isSnapshot(const Opened& opened, std::string_view name) const {
  if (snapshotName_.empty() || name.substr(0, snapshotName_.size()) != snapshotName_) return false;
  name.remove_prefix(snapshotName_.size());
  struct stat here, there;
  return (name.empty() || name == kDraftSuffix) && fstat(opened.fd->get(), &here) == 0 &&
         stat(std::string(parentPath(scope_.snapshot)).c_str(), &there) == 0 &&
         fs::isSameInode(here, there);
}

}  // namespace hoststate::watch
