#include "watch/scan/scanner.h"

#include <dirent.h>

#include <algorithm>

#include "watch/scan/git_sources.h"
#include "watch/scan/stats.h"

namespace hoststate::watch {
namespace {

using Interest = WatchSource::Interest;
using Needs = TreeBuilder::Needs;
using State = Found::State;

constexpr size_t kMostOpenRoots = 16;

bool isLoop(const Visit& visit, const std::string& target) {
  for (const LinkTrail* link = visit.inherited.trail.get(); link; link = link->earlier.get()) {
    if (isWithin(link->realPath, target)) return true;
  }
  return isWithin(visit.realPath, target);
}

}  // namespace

std::optional<bool> hasWriter(const Listing& listing, const Found& found) {
  if (!found.followed) return hasWriter(*listing.fd, found.name.data());
  const std::string& path = found.route->realPath;
  return hasWriter(openByRealPath(parentPath(path)), &path[path.rfind('/') + 1]);
}

Scanner::Scanner(Scan& scan)
    : scan_(scan),
      scope_(scan.scope),
      builder_(scan.makeBuilder()),
      isRemote_(!scan.lane.empty()),
      snapshotName_(scope_.snapshot.substr(scope_.snapshot.rfind('/') + 1)) {
  if (!scan.roots) return;
  for (const auto& [root, mount] : *scan.roots) {
    hasNestedRoots_ |= !nearestRoot(*scan.roots, parentPath(root)).empty();
  }
}

void Scanner::scan(std::vector<Visit>& visits, std::vector<Visit>& children) {
  children_ = &children;
  for (Visit& visit : visits) {
    Opened& opened = opened_.emplace_back();
    opened.visit = &visit;
    opened.fd = std::make_shared<Fd>();
    opened.first = names_.size();
    scan_.setCurrentPath(this, visit.realPath);
    opened.hasMounts = !visit.path.empty() && scan_.mounts->hasBelow(visit.realPath);
    visit.level == 0 ? openTask(opened) : list(opened);
    opened.size = names_.size() - opened.first;
    opened.info.inherited = visit.inherited;
    if (visit.hasRoute) opened.info.details().realPath = visit.realPath;
  }
  if (ignoresAny()) {
    Question question;
    for (Opened& opened : opened_)
      ignore(opened, names_.data() + opened.first, opened.size, question);
    ask(question);
  }
  for (Opened& opened : opened_) {
    if (opened_.size() > 1) scan_.setCurrentPath(this, opened.visit->realPath);
    build(opened);
  }
  opened_.clear();
  names_.clear();
  text_.clear();
  scan_.setCurrentPath(this, {});
}

void Scanner::addName(const Opened& opened, std::string_view name, uint8_t type, uint64_t inode) {
  // The rules may treat a directory otherwise than a file.
  if (type == DT_UNKNOWN && ignoresAny() && !opened.visit->path.empty()) {
    Stats stats;
    ++scan_.progress;
    if (isOtherMount(opened, name)) {
      type = DT_DIR;
    } else if (readStats(*opened.fd, name.data(), false, stats) == 0) {
      type = IFTODT(stats.mode);
    }
  }
  names_.push_back({text_.size(), inode, static_cast<uint32_t>(name.size()), type});
  text_.append(name.data(), name.size() + 1);
}

void Scanner::openTask(Opened& opened) {
  const Scan::Task& task = scan_.tasks[opened.visit->task];
  int& error = opened.info.error;
  if (!task.path.empty()) {
    *opened.fd = openByRealPath(task.realPath);
    if (!*opened.fd) error = errno;
  }
  if (Stats now; error == 0 && task.stats) {
    error = readStats(*opened.fd, "", isRemote_, now);
    if (error == 0 && !now.isSameInode(*task.stats)) error = ENOENT;
  } else if (error == 0 && task.watch >= 0 && scan_.backend) {
    const int watch = scan_.watch(*opened.fd, Interest::kDirectory);
    if (watch != task.watch) error = watch < 0 && watch != -ENOSPC ? -watch : ENOENT;
  }
  opened.isListed = error == 0;
  if (!opened.isListed) return;
  for (const std::string& name : task.names) addName(opened, name, DT_UNKNOWN);
}

void Scanner::list(Opened& opened) {
  Visit& visit = *opened.visit;
  if (visit.inherited.depth > scope_.depth) {
    opened.isListed = opened.isBeyondDepth = true;
    return;
  }
  if (!visit.parent) visit.parent = std::make_shared<Fd>(openByRealPath(visit.realPath));
  const char* name = visit.hasRoute ? "." : &visit.realPath[visit.realPath.rfind('/') + 1];
  if (*visit.parent)
    opened.fd->reset(openat(visit.parent->get(), name, O_RDONLY | kDirectoryFlags));
  if (!*opened.fd) opened.info.error = errno;
  visit.parent.reset();
  if (!*opened.fd) return;
  // Unmounted since its stats were read: what lies under a mount must not pass for its contents.
  if (Stats now;
      visit.isMountPoint && readStats(*opened.fd, "", false, now) == 0 && !now.isMountPoint) {
    opened.info.error = ENOENT;
    return;
  }
  // Before the listing, so that whatever the listing lacks makes an event.
  if (builder_->shouldWatch(visit))
    opened.info.watch = scan_.watch(*opened.fd, Interest::kDirectory);
  if (!builder_->shouldList(opened)) return;
  const auto [error, parts] = reader_.read(
      *opened.fd,
      [&](const char* text, uint8_t type, uint64_t inode) { addName(opened, text, type, inode); },
      [this] { ++scan_.progress; });
  opened.info.error = error;
  opened.isListed = error == 0;
  const auto first = names_.begin() + opened.first;
  if (error != 0) return void(names_.erase(first, names_.end()));
  // Behind a link, the order decides which of two links to one directory is followed.
  if (parts > 1 || visit.inherited.trail) {
    std::sort(first, names_.end(), [this](auto& a, auto& b) { return textOf(a) < textOf(b); });
    const auto isRepeat = [this](auto& a, auto& b) { return textOf(a) == textOf(b); };
    names_.erase(std::unique(first, names_.end(), isRepeat), names_.end());
  }
  if (scope_.gitignore) readGitRules(opened);
}

void Scanner::readGitRules(Opened& opened) {
  Visit& visit = *opened.visit;
  const auto has = [&](std::string_view text) {
    return std::any_of(names_.begin() + opened.first, names_.end(),
                       [&](const Name& name) { return textOf(name) == text; });
  };
  const auto addWatch = [this](const Fd& inode, Interest interest) {
    return scan_.watch(inode, interest);
  };
  GitReading reading =
      watch::readGitRules({*opened.fd, visit.path, visit.realPath, has(".git"), has(".gitignore"),
                           scope_.gitConfig, scope_.trustedLinkOwners, addWatch},
                          visit.inherited.gitRules);
  visit.inherited.gitRules = std::move(reading.rules);
  if (!reading.steps.empty())
    opened.info.details().routes.emplace_back("", Route()).second.steps = std::move(reading.steps);
  for (auto& failure : reading.failures)
    opened.info.details().failures.push_back(std::move(failure));
}

void Scanner::build(Opened& opened) {
  const Visit& visit = *opened.visit;
  opened.needs = builder_->begin(opened);
  for (uint32_t i = 0; i < opened.size && !scan_.isAbandoned; ++i) {
    if (isRemote_ || i % 256 == 255) ++scan_.progress;
    Name& name = names_[opened.first + i];
    Found found{textOf(name), visit.level == 0 ? i : visit.target, name.type, name.inode,
                name.state};
    found.isIgnoredByGit = name.isIgnoredByGit;
    if (isSnapshot(opened, found.name)) found.state = State::kIgnored;
    if (found.state != State::kPresent) {
      add(opened, found);
    } else if (visit.path.empty()) {
      follow(opened, found);
    } else {
      examine(opened, name, found);
    }
  }
  builder_->end(opened);
}

bool Scanner::isOtherMount(const Opened& opened, std::string_view name) const {
  if (!opened.hasMounts || scan_.remoteMounts->empty()) return false;
  const std::string path = childPath(opened.visit->realPath, name);
  return path != scan_.lane && scan_.remoteMounts->count(path) != 0;
}

void Scanner::examine(Opened& opened, Name& name, Found& found) {
  const Visit& visit = *opened.visit;
  const std::string realPath = opened.hasMounts ? childPath(visit.realPath, found.name) : "";
  const bool isMounted = opened.hasMounts && scan_.mounts->has(realPath);
  const bool isEnough = opened.needs == Needs::kNames && found.type != DT_UNKNOWN &&
                        !(found.type == DT_LNK && scope_.followSymlinks);
  if (isEnough && (!isMounted || (found.type == DT_DIR && !scope_.recursive)))
    return void(add(opened, found));
  if (isOtherMount(opened, found.name)) {
    found.state = State::kUnknown;
    found.otherMount = realPath;
    return void(add(opened, found));
  }
  if (isMounted) scan_.setCurrentPath(this, realPath);
  Stats stats;
  if (const int code = readStats(*opened.fd, found.name.data(), asksServer(opened), stats)) {
    Failure failure{code, "stat", childPath(visit.path, found.name)};
    found.state = isGone(code) ? State::kGone : State::kUnknown;
    if (!isGone(code)) found.failure = &failure;
    return void(add(opened, found));
  }
  found.stats = &stats;
  found.type = IFTODT(stats.mode);
  // It was replaced after the rules were asked, and they may treat the other kind otherwise.
  if (ignoresAny() && (std::exchange(name.type, found.type) == DT_DIR) != stats.isDirectory()) {
    Question question;
    ignore(opened, &name, 1, question);
    ask(question);
    found.state = name.state;
    found.isIgnoredByGit = name.isIgnoredByGit;
  }
  // A write to a mounted file makes no event in the directory that it is mounted in.
  const bool hasRoute =
      found.type == DT_LNK ? scope_.followSymlinks : isMounted && found.type == DT_REG;
  if (hasRoute && found.state == State::kPresent) return follow(opened, found);
  add(opened, found);
}

Result<Located> Scanner::findRoute(const std::string& start, bool isRoot, Route& route,
                                   std::string& otherMount) {
  LocateOptions options{scope_.trustedLinkOwners};
  options.isPassive = scope_.passive;
  options.approach = [&](const std::string& next) {
    scan_.setCurrentPath(this, next);
    if (isRemote_ || !scan_.remoteMounts->count(next) || (!isRoot && isWithin(start, next)))
      return 0;
    otherMount = next;
    return EREMOTE;
  };
  // A tree's own watch tells when it moves or goes, and a mark when a directory above it does.
  if (isRoot && scope_.marksAncestors) {
    options.watch = [&](const Fd& directory, const std::string& next) {
      if (scope_.marksParents && next == start) return scan_.watch(directory, Interest::kParent);
      // The top of a mount can't be renamed.
      const std::string_view above = parentPath(next);
      const bool isFixed = above == "/" || scan_.mounts->has(above);
      return isFixed && scan_.backend ? Step::kCovered
                                      : scan_.watch(directory, Interest::kAncestor);
    };
    Result<Located> target = locate(start, options, route);
    if (target && S_ISDIR(target->mode) && route.plainFrom == 0 && route.isWatched()) return target;
  }
  options.watch = [&](const Fd& directory, const std::string& next) {
    // The way to a link is watched already.
    return !isRoot && isWithin(start, next) ? Step::kCovered
                                            : scan_.watch(directory, Interest::kNamesInDirectory);
  };
  Result<Located> target = locate(start, options, route);
  route.isAnchored = true;
  if (isRoot) return target;
  const auto isCovered = [](const Step& step) { return step.watch == Step::kCovered; };
  route.steps.erase(std::remove_if(route.steps.begin(), route.steps.end(), isCovered),
                    route.steps.end());
  return target;
}

// Adds what a root, a symlink or a mounted file leads to. A link that can't be followed is added as
// a link.
void Scanner::follow(Opened& opened, Found found) {
  const Visit& visit = *opened.visit;
  const bool isRoot = visit.path.empty();
  const std::string path = isRoot ? std::string(found.name) : childPath(visit.path, found.name);
  Route route;
  std::string otherMount;
  Result<Located> target =
      findRoute(isRoot ? path : childPath(visit.realPath, found.name), isRoot, route, otherMount);
  if (!otherMount.empty()) {
    found.state = State::kUnknown;
    found.otherMount = otherMount;
    return void(add(opened, found));
  }
  if (target && !S_ISDIR(target->mode))
    route.steps.push_back(
        {route.realPath + '/', scan_.watch(target->inode, Interest::kFile), false});
  found.route = &route;

  Stats stats;
  const int code =
      target ? readStats(target->inode, "", asksServer(opened), stats) : target.failure().code;
  if (code != 0) {
    Failure failure = target ? Failure{code, "stat"} : target.failure();
    failure.path = path;
    if (isRoot || failure.symlink || !isGone(code)) found.failure = &failure;
    if (!isGone(code) && (isRoot || code != EACCES)) found.state = State::kUnknown;
    if (isGone(code) && isRoot) found.state = State::kGone;
    return void(add(opened, found));
  }
  const std::string realPath = route.realPath;
  if (!isRoot && stats.isDirectory()) {
    if (isLoop(visit, realPath)) return void(add(opened, found));
    route.isDuplicate =
        !scan_.linkOwners->claim(path, bool(visit.inherited.trail), realPath, stats);
    if (route.isDuplicate) return void(add(opened, found));
  }
  if (found.type == DT_LNK) stats.isMountPoint = false;
  found.followed = &target->inode;
  found.stats = &stats;
  found.type = IFTODT(stats.mode);
  Visit* below = add(opened, found);
  if (!below) return;
  below->path = path;
  below->realPath = realPath;
  below->hasRoute = true;
  // There may be more roots and links than we may have fds.
  below->parent = isRoot && children_->size() <= kMostOpenRoots
                      ? std::make_shared<Fd>(std::move(target->inode))
                      : nullptr;
  auto& trail = below->inherited.trail;
  if (!isRoot) trail = std::make_shared<const LinkTrail>(LinkTrail{visit.realPath, trail});
}

// Returns the visit to it, if it is a directory to enter.
Visit* Scanner::add(Opened& opened, Found& found) {
  if (opened.needs == Needs::kStatsToCompare && found.stats && found.type == DT_REG)
    newest_ = std::max(newest_.value_or(0), found.stats->ctime);
  if (found.stats && found.stats->isMountPoint &&
      !scan_.mounts->has(found.followed ? found.route->realPath
                                        : childPath(opened.visit->realPath, found.name)))
    scan_.hasMetUnknownMount = true;
  void* node = builder_->add(opened, found);
  if (!node) return nullptr;
  const Visit& visit = *opened.visit;
  Visit& below = children_->emplace_back(
      Visit{node, childPath(visit.path, found.name), childPath(visit.realPath, found.name),
            visit.inherited, visit.task, found.target, visit.level + 1, opened.fd});
  below.inherited.depth += !visit.path.empty();
  below.isMountPoint = found.stats && found.stats->isMountPoint;
  return &below;
}

}  // namespace hoststate::watch
