#include "watch/scan/scanner.h"

#include <dirent.h>

#include <algorithm>

#include "fs/contents.h"
#include "fs/walk.h"
#include "watch/scan/stats.h"

namespace hoststate::watch {
namespace {

using Interest = Backend::Interest;

constexpr size_t kMostPerQuestion = 2048;
constexpr size_t kMostGitignoreBytes = 1 << 20;
// No call gives it for a path, so it stands for a mount that is another lane's.
constexpr int kHandOver = EREMOTE;

ScanInfo& makeInfo(Directory& directory) {
  if (!directory.ownerData) directory.ownerData = std::make_unique<ScanInfo>();
  return *ScanInfo::of(directory);
}

bool isLoop(const Visit& visit, const std::string& target) {
  for (const LinkTrail* link = visit.inherited.trail.get(); link; link = link->earlier.get()) {
    if (isWithin(link->realPath, target)) return true;
  }
  return isWithin(visit.realPath, target);
}

}  // namespace

Scanner::Scanner(Scan& scan)
    : scan_(scan),
      scope_(scan.scope),
      isRemote_(!scan.lane.empty()),
      snapshotName_(scope_.snapshot.substr(scope_.snapshot.rfind('/') + 1)) {
  for (const auto& [root, mount] : *scan.roots) {
    hasNestedRoots_ |= !nearestRoot(*scan.roots, parentPath(root)).empty();
  }
}

void Scanner::inspect(std::vector<Visit>& visits, std::vector<Visit>& children) {
  std::vector<Opened> all;
  for (Visit& visit : visits) {
    Opened& opened = all.emplace_back(Opened{visit, makeInfo(*visit.found)});
    visit.task ? openTask(opened) : list(opened);
    opened.info.inherited = visit.inherited;
  }
  if (ignoresAny()) {
    std::vector<std::pair<Opened*, Name*>> names;
    for (Opened& opened : all) {
      for (Name& name : opened.names) names.emplace_back(&opened, &name);
    }
    ignore(names);
  }
  for (Opened& opened : all) {
    opened.visit.found->reserve(opened.names.size());
    size_t done = 0;
    for (Name& name : opened.names) {
      if (scan_.isAbandoned) return;
      if (isRemote_ || ++done % 256 == 0) ++scan_.progress;
      if (name.isIgnored || isSnapshot(opened, name.text)) {
        leaveIgnored(opened, name);
      } else if (opened.visit.path.empty()) {
        follow(opened, name, children);
      } else {
        examine(opened, name, children);
      }
    }
  }
}

void Scanner::openTask(Opened& opened) {
  const Scan::Task& task = *opened.visit.task;
  ++scan_.progress;
  if (!task.path.empty()) {
    Stats now;
    *opened.fd = openByRealPath(task.realPath);
    if (!*opened.fd || readStats(*opened.fd, "", isRemote_, now) != 0 ||
        !now.isSameInode(task.stats))
      return;
  }
  opened.visit.found->isListed = true;
  for (size_t i = 0; i < task.names.size(); ++i) {
    const std::string& name = task.names[i];
    const Stats* covered = task.covered[i] ? &*task.covered[i] : nullptr;
    opened.names.push_back(
        {name, !task.path.empty() && isDirectory(opened, name, DT_UNKNOWN), covered});
  }
}

void Scanner::list(Opened& opened) {
  Visit& visit = opened.visit;
  Directory& found = *visit.found;
  if (visit.inherited.depth > scope_.depth) {
    found.isListed = found.isBeyondDepth = true;
    return;
  }
  const char* name = visit.isParentItself ? "." : found.name.c_str();
  opened.fd->reset(openat(visit.parent->get(), name, O_RDONLY | kDirectoryFlags));
  if (!*opened.fd) {
    opened.info.error = errno;
    return;
  }
  visit.parent.reset();
  // Unmounted since its stats were read: what lies under a mount must not pass for its contents.
  if (Stats now;
      visit.isMountPoint && readStats(*opened.fd, "", false, now) == 0 && !now.isMountPoint) {
    opened.info.error = ENOENT;
    return;
  }
  // Before the listing, so that whatever the listing lacks gives a hint.
  opened.info.watch = scan_.watch(*opened.fd, Interest::kDirectory);
  std::vector<Name>& names = opened.names;
  const auto [error, parts] = reader_.read(
      *opened.fd,
      [&](const char* text, uint8_t type, uint64_t) {
        names.push_back({text, false});
        names.back().isDirectory = isDirectory(opened, names.back().text, type);
      },
      [this] { ++scan_.progress; });
  opened.info.error = error;
  if (parts > 1) {
    std::sort(names.begin(), names.end(),
              [](const Name& a, const Name& b) { return a.text < b.text; });
    const auto isRepeat = [](const Name& a, const Name& b) { return a.text == b.text; };
    names.erase(std::unique(names.begin(), names.end(), isRepeat), names.end());
  }
  if (scope_.gitignore) readGitRules(opened);
  found.isListed = opened.info.error == 0;
  if (!found.isListed) names.clear();
}

// Only the ignore rules ask.
bool Scanner::isDirectory(const Opened& opened, const std::string& name, uint8_t type) {
  if (type != DT_UNKNOWN || !ignoresAny()) return type == DT_DIR;
  Stats stats;
  ++scan_.progress;
  return isOtherMount(opened, name) ||
         (readStats(*opened.fd, name.c_str(), false, stats) == 0 && stats.isDirectory());
}

void Scanner::readGitRules(Opened& opened) {
  const auto isRules = [](const Name& name) { return name.text == ".gitignore"; };
  if (std::none_of(opened.names.begin(), opened.names.end(), isRules)) return;
  const Fd inode(openat(opened.fd->get(), ".gitignore", O_PATH | O_NOFOLLOW | O_CLOEXEC));
  Stats stats;
  if (!inode || readStats(inode, "", isRemote_, stats) != 0 || !S_ISREG(stats.mode)) return;
  const Result<Fd> file = fs::reopen(inode, O_RDONLY, {});
  const Result<std::string> text =
      file ? fs::readAll(*file, kMostGitignoreBytes, {}) : file.failure();
  if (!text) {
    Failure failure = text.failure();
    failure.path = childPath(opened.visit.path, ".gitignore");
    opened.info.details().failures.emplace_back(".gitignore", std::move(failure));
    return;
  }
  auto& rules = opened.visit.inherited.gitRules;
  rules = std::make_shared<const GitRules>(*text, opened.visit.path, rules);
}

void Scanner::ignore(const std::vector<std::pair<Opened*, Name*>>& names) {
  std::vector<std::string> paths;
  std::vector<Name*> asked;
  const auto ask = [&] {
    ++scan_.asking;
    const std::string answers = scan_.ask(std::exchange(paths, {}));
    --scan_.asking;
    for (size_t i = 0; i < asked.size(); ++i) asked[i]->isIgnored = answers[i];
    asked.clear();
  };
  for (const auto& [opened, name] : names) {
    if (opened->visit.path.empty()) continue;
    const GitRules* rules = opened->visit.inherited.gitRules.get();
    std::string path = childPath(opened->visit.path, name->text);
    // A root below another is reported once, as a root.
    name->isIgnored = scan_.roots->count(path) != 0 || (scope_.gitignore && name->text == ".git") ||
                      (rules && rules->ignores(path, name->isDirectory));
    if (name->isIgnored || !scope_.filtered) continue;
    paths.push_back(name->isDirectory ? path + '/' : std::move(path));
    asked.push_back(name);
    if (asked.size() == kMostPerQuestion) ask();
  }
  if (!asked.empty()) ask();
}

void Scanner::leaveIgnored(Opened& opened, const Name& name) {
  using Why = Directory::Omission;
  opened.visit.found->omitted.emplace_back(
      name.text, name.isDirectory ? Why::kIgnoredDirectory : Why::kIgnoredFile);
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

bool Scanner::isOtherMount(const Opened& opened, const std::string& name) const {
  if (scan_.remoteMounts->empty()) return false;
  const std::string path = childPath(opened.visit.realPath, name);
  return path != scan_.lane && scan_.remoteMounts->count(path) != 0;
}

void Scanner::leaveUnknown(Opened& opened, const std::string& name) {
  opened.visit.found->omitted.emplace_back(name, Directory::Omission::kUnknown);
}

void Scanner::examine(Opened& opened, Name& name, std::vector<Visit>& children) {
  const Visit& visit = opened.visit;
  if (isOtherMount(opened, name.text)) {
    opened.info.details().handOvers.emplace_back(name.text, childPath(visit.realPath, name.text));
    return leaveUnknown(opened, name.text);
  }
  Stats stats;
  if (const int code = readStats(*opened.fd, name.text.c_str(), isRemote_, stats)) {
    if (isGone(code)) return;
    opened.info.details().failures.emplace_back(
        name.text, Failure{code, "stat", childPath(visit.path, name.text)});
    return leaveUnknown(opened, name.text);
  }
  // It was replaced after the rules were asked, and they may treat the other kind otherwise.
  if (ignoresAny() && std::exchange(name.isDirectory, stats.isDirectory()) != stats.isDirectory()) {
    ignore({{&opened, &name}});
    if (name.isIgnored) return leaveIgnored(opened, name);
  }
  if (S_ISLNK(stats.mode) && scope_.followSymlinks && follow(opened, name, children)) return;
  filesystems_.identify(*opened.fd, name.text.c_str(), stats);
  Directory* below = add(opened, name, stats);
  if (!below) return;
  Inherited inherited = visit.inherited;
  ++inherited.depth;
  children.push_back({below, childPath(visit.path, below->name),
                      childPath(visit.realPath, below->name), std::move(inherited), nullptr,
                      opened.fd, false, stats.isMountPoint != 0});
}

bool Scanner::follow(Opened& opened, Name& name, std::vector<Visit>& children) {
  const Visit& visit = opened.visit;
  const bool isRoot = visit.path.empty();
  const std::string start = isRoot ? name.text : childPath(visit.realPath, name.text);
  std::string otherMount;
  LocateOptions options{scope_.trustedLinkOwners};
  options.watch = [&](const Fd& directory, const std::string& next) {
    // The way to a link is watched already.
    return !isRoot && isWithin(start, next) ? -EEXIST
                                            : scan_.watch(directory, Interest::kNamesInDirectory);
  };
  options.approach = [&](const std::string& next) {
    ++scan_.progress;
    if (isRemote_ || !scan_.remoteMounts->count(next) || (!isRoot && isWithin(start, next)))
      return 0;
    otherMount = next;
    return kHandOver;
  };
  Route route;
  Result<Located> target = locate(start, options, route);
  ScanInfo::Details& details = opened.info.details();
  if (!otherMount.empty()) {
    details.handOvers.emplace_back(name.text, otherMount);
    leaveUnknown(opened, name.text);
    return true;
  }
  const auto isCovered = [](const Step& step) { return step.watch == -EEXIST; };
  route.steps.erase(std::remove_if(route.steps.begin(), route.steps.end(), isCovered),
                    route.steps.end());
  if (target && !S_ISDIR(target->mode)) {
    route.steps.push_back(
        {route.realPath + '/', scan_.watch(target->inode, Interest::kFile), false});
  }
  const std::string realPath = route.realPath;
  details.routes.emplace_back(name.text, std::move(route));

  Stats stats;
  const int code = target ? readStats(target->inode, "", isRemote_, stats) : target.failure().code;
  const std::string path = isRoot ? name.text : childPath(visit.path, name.text);
  if (code != 0) {
    Failure failure = target ? Failure{code, "stat"} : target.failure();
    failure.path = path;
    if (isRoot || failure.symlink || !isGone(code))
      details.failures.emplace_back(name.text, std::move(failure));
    if (isGone(code) || (!isRoot && code == EACCES)) return false;
    leaveUnknown(opened, name.text);
    return true;
  }
  if (!isRoot && stats.isDirectory() && isLoop(visit, realPath)) return false;
  filesystems_.identify(target->inode, "", stats);
  if (!isRoot) stats.isMountPoint = false;
  Directory* below = add(opened, name, stats, &realPath);
  if (!below) return true;
  makeInfo(*below).details().realPath = realPath;
  Inherited inherited = visit.inherited;
  if (!isRoot) {
    ++inherited.depth;
    inherited.trail = std::make_shared<const LinkTrail>(LinkTrail{visit.realPath, inherited.trail});
  }
  children.push_back({below, path, realPath, std::move(inherited), nullptr,
                      std::make_shared<Fd>(std::move(target->inode)), true});
  return true;
}

// Returns the directory to enter, if any. `realPath` is given for a root or a followed link.
Directory* Scanner::add(Opened& opened, Name& name, const Stats& stats,
                        const std::string* realPath) {
  uint16_t flags = 0;
  if (S_ISREG(stats.mode)) {
    newest_ = std::max(newest_, stats.ctime);
    flags = scan_.probe.flagsFor(name.text, stats, opened.visit.task != nullptr, [&] {
      if (!realPath) return hasWriter(*opened.fd, name.text.c_str());
      const char* last = &(*realPath)[realPath->rfind('/') + 1];
      return hasWriter(openByRealPath(parentPath(*realPath)), last);
    });
  }
  Directory* below =
      opened.visit.found->add({std::move(name.text), stats, {}, 0, flags}).directory.get();
  // A new mode or owner may open or bar the way to anything below.
  const bool isCovered =
      name.covered && name.covered->isSameInode(stats) && name.covered->hasSameAccess(stats);
  return isCovered ? nullptr : below;
}

}  // namespace hoststate::watch
