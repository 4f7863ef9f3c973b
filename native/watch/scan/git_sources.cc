#include "watch/scan/git_sources.h"

#include <fcntl.h>

#include "fs/contents.h"
#include "fs/walk.h"
#include "watch/model/paths.h"
#include "watch/scan/directory.h"

namespace hoststate::watch {
namespace {

using Interest = WatchSource::Interest;

constexpr size_t kMostTextBytes = 1 << 20;
constexpr size_t kMostIndexBytes = 512 << 20;
constexpr int kMostIncludes = 16;

Result<std::string> readRegular(const Fd& inode, size_t maxBytes, const std::string& path) {
  const Result<Fd> file = fs::reopen(inode, O_RDONLY, path);
  return file ? fs::readAll(*file, maxBytes, path) : file.failure();
}

std::string firstLine(const std::string& text) {
  return text.substr(0, text.find_first_of("\r\n"));
}

class Reader {
 public:
  explicit Reader(const GitDirectory& directory) : at_(directory) {}

  GitReading run(const GitRules::Ptr& inherited) {
    GitRules::Ptr rules = at_.hasGit ? openRepository(at_.realPath) : nullptr;
    if (!rules) rules = inherited ? GitRules::enter(inherited, at_.path) : searchAbove();
    if (!rules) rules = GitRules::start({}, at_.path, {});
    if (at_.hasGitignore) {
      const size_t baseBytes = rules->relative(childPath(at_.path, "x")).size() - 1;
      rules = GitRules::withPatterns(rules, readOwnGitignore(), baseBytes);
    }
    reading_.rules = std::move(rules);
    return std::move(reading_);
  }

 private:
  // Git follows no symlink to a .gitignore.
  std::string readOwnGitignore() {
    const Fd inode(openat(at_.fd.get(), ".gitignore", O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status;
    if (!inode || fstat(inode.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    Result<std::string> text =
        readRegular(inode, kMostTextBytes, childPath(at_.path, ".gitignore"));
    if (!text) reading_.failures.emplace_back(".gitignore", text.failure());
    return text ? std::move(*text) : std::string();
  }

  // Watches the way there, so that whatever changes where it leads makes an event.
  Result<Located> find(const std::string& path, std::string* realPath = nullptr) {
    LocateOptions options{at_.trustedLinkOwners};
    options.watch = [this](const Fd& directory, const std::string& next) {
      // The way to the directory itself is watched already.
      if (isWithin(at_.realPath, next)) return Step::kCovered;
      return at_.watch(directory, Interest::kNamesInDirectory);
    };
    Route route;
    Result<Located> located = locate(path, options, route);
    for (Step& step : route.steps) {
      // One that we may not read holds nothing for us, and is not worth polling the tree for.
      if (step.watch != Step::kCovered && step.watch != -EACCES)
        reading_.steps.push_back(std::move(step));
    }
    if (realPath) *realPath = std::move(route.realPath);
    return located;
  }

  // Nothing if there is no such regular file.
  std::optional<std::string> read(const std::string& path, size_t maxBytes = kMostTextBytes,
                                  bool followsLink = true) {
    std::string realPath;
    const Result<Located> file = find(path, &realPath);
    if (!file || !S_ISREG(file->mode) || (!followsLink && realPath != path)) return {};
    reading_.steps.push_back({realPath + '/', at_.watch(file->inode, Interest::kRuleFile), false});
    Result<std::string> text = readRegular(file->inode, maxBytes, path);
    if (text) return std::move(*text);
    reading_.failures.emplace_back(".git", text.failure());
    return {};
  }

  // Empty unless `top` is the top of a work tree. In a worktree or a submodule, .git is a file.
  std::string findGitDirectory(const std::string& top) {
    std::string directory = childPath(top, ".git");
    if (const std::optional<std::string> link = read(directory)) {
      constexpr std::string_view kLead = "gitdir: ";
      if (link->compare(0, kLead.size(), kLead) != 0) return {};
      directory = at_.config.resolve(firstLine(link->substr(kLead.size())), top);
    }
    const size_t steps = reading_.steps.size();
    if (!find(directory + "/HEAD")) return {};
    // Only its coming matters, and it is replaced at each checkout.
    reading_.steps.resize(steps);
    return directory;
  }

  void readConfig(GitConfig& config, const std::string& path, int& includesLeft) {
    if (path[0] != '/') return;
    for (const std::string& included : config.read(read(path).value_or(""))) {
      if (includesLeft-- <= 0) return;
      readConfig(config, config.resolve(included, std::string(parentPath(path))), includesLeft);
    }
  }

  GitIndex readIndex(const std::string& directory, size_t hashBytes) {
    const std::string path = directory + "/index";
    const std::optional<std::string> bytes = read(path, kMostIndexBytes);
    if (!bytes) return {};
    std::optional<GitIndex> index =
        GitIndex::parse(*bytes, hashBytes, [&](const std::string& name) {
          return read(childPath(directory, name), kMostIndexBytes).value_or("");
        });
    if (index) return std::move(*index);
    reading_.failures.emplace_back(
        ".git", Failure{EBADMSG, "read", path, "git's index is damaged, or of an unknown version"});
    return {};
  }

  // Null unless `top` is the top of a work tree. It is the directory, or lies above it.
  GitRules::Ptr openRepository(const std::string& top) {
    const std::string own = findGitDirectory(top);
    if (own.empty()) return nullptr;
    const std::optional<std::string> link = read(own + "/commondir");
    const std::string common = link ? at_.config.resolve(firstLine(*link), own) : own;
    GitConfig config = at_.config;
    int includesLeft = kMostIncludes;
    for (const std::string& file : at_.config.files) readConfig(config, file, includesLeft);
    readConfig(config, common + "/config", includesLeft);

    const std::string prefix =
        (at_.realPath + '/').substr(top.size() + (top != "/" || at_.realPath == "/"));
    GitRules::Ptr rules =
        GitRules::start({readIndex(own, config.hashBytes), config.ignoresCase}, at_.path, prefix);
    if (!config.excludesFile.empty())
      rules = GitRules::withPatterns(
          rules, read(config.resolve(config.excludesFile, top)).value_or(""), 0);
    return GitRules::withPatterns(rules, read(common + "/info/exclude").value_or(""), 0);
  }

  // Adds the .gitignore files from `top` down to the directory's parent. Null if they exclude the
  // directory: a root was asked for by name, so that repository has no say in it.
  GitRules::Ptr descend(GitRules::Ptr rules, std::string directory) {
    std::string relative;
    std::string_view rest = std::string_view(at_.realPath).substr(directory.size());
    for (std::string_view name; !(name = takeName(rest)).empty(); relative += '/') {
      const auto text = read(childPath(directory, ".gitignore"), kMostTextBytes, false);
      rules = GitRules::withPatterns(rules, text.value_or(""), relative.size());
      appendName(directory, name);
      if (name == ".git" || rules->excludes(relative += name, true)) return nullptr;
    }
    return rules;
  }

  // As git does, it stops at the end of the filesystem, and takes no stranger's repository.
  GitRules::Ptr searchAbove() {
    struct stat own, above;
    if (fstat(at_.fd.get(), &own) != 0) return nullptr;
    for (std::string top = at_.realPath; top != "/";) {
      top = parentPath(top);
      const Fd directory = openByRealPath(top);
      if (!directory || fstat(directory.get(), &above) != 0 || above.st_dev != own.st_dev) break;
      if (fstatat(directory.get(), ".git", &above, kStatFlags) == 0 && above.st_uid != 0 &&
          above.st_uid != geteuid() && above.st_uid != own.st_uid) {
        break;
      }
      if (GitRules::Ptr rules = openRepository(top)) return descend(std::move(rules), top);
    }
    return nullptr;
  }

  const GitDirectory& at_;
  GitReading reading_;
};

}  // namespace

GitReading readGitRules(const GitDirectory& directory, const GitRules::Ptr& inherited) {
  return Reader(directory).run(inherited);
}

}  // namespace hoststate::watch
