#include "inotify/locate.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <algorithm>

#include "inotify/scan.h"

namespace hoststate::inotify {
namespace {

constexpr int kMostLinks = 40;
constexpr uint32_t kAnchorMask = kNameEvents | IN_ATTRIB;

class Walk {
 public:
  Walk(Survey& survey, const Task& task, Route& route)
      : survey_(survey), task_(task), path_(task.path), route_(route) {}

  Result<Located> run() {
    if (Status top = startAtTop(); !top) return top.failure();
    std::string_view rest = path_;
    for (std::string_view name; !(name = takeName(rest)).empty();) {
      const int linksBefore = links_;
      const Status entered = enter(std::string(name), rest.empty());
      if (links_ != linksBefore || name == "..") route_.plainFrom = path_.size() - rest.size();
      if (!entered) return entered.failure();
    }
    return Located{std::move(at_), mode_};
  }

 private:
  Status startAtTop() {
    at_.reset(open("/", O_PATH | kDirectoryFlags));
    route_.realPath = "/";
    survey_.goTo("/");
    if (!at_) return lastFailure("open", path_);
    return Done{};
  }

  Status enter(const std::string& name, bool isLast) {
    if (!S_ISDIR(mode_)) return Failure{ENOTDIR, "open", path_};
    if (name == ".") return Done{};
    std::string next = childPath(route_.realPath, name);
    if (name == "..") {
      next = route_.realPath == "/" ? "/" : parentPath(route_.realPath);
    } else {
      const int wd = route_.isAnchored ? survey_.watchDirectory(at_, kAnchorMask) : -1;
      route_.steps.push_back({next, wd, isLast});
    }
    if (task_.isDead(next)) return Failure{ETIME, "open", path_};
    survey_.goTo(next);
    survey_.beat();

    Fd inode(openat(at_.get(), name.c_str(), O_PATH | kDirectoryFlags));
    if (!inode && errno == ENOTDIR) {
      inode.reset(openat(at_.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
      struct stat status;
      if (!inode || fstat(inode.get(), &status) != 0) return lastFailure("open", path_);
      if (S_ISLNK(status.st_mode)) return follow(inode, next, status.st_uid);
      mode_ = status.st_mode;
    }
    if (!inode) return lastFailure("open", path_);
    at_ = std::move(inode);
    route_.realPath = std::move(next);
    return Done{};
  }

  Status follow(const Fd& link, const std::string& linkPath, uid_t owner) {
    if (++links_ > kMostLinks) return Failure{ELOOP, "open", path_};
    std::string target(PATH_MAX, '\0');
    const ssize_t bytes = readlinkat(link.get(), "", target.data(), target.size());
    if (bytes < 0) return lastFailure("readlink", path_);
    target.resize(bytes);
    const std::vector<uid_t>& trusted = survey_.settings().trustedLinkOwners;
    if (std::find(trusted.begin(), trusted.end(), owner) == trusted.end()) {
      return Failure{ELOOP, "open", path_, {}, Symlink{linkPath, target, owner}};
    }
    if (target[0] == '/') {
      if (Status top = startAtTop(); !top) return top;
    }
    std::string_view rest = target;
    for (std::string_view name; !(name = takeName(rest)).empty();) {
      if (Status entered = enter(std::string(name), false); !entered) return entered;
    }
    return Done{};
  }

  Survey& survey_;
  const Task& task_;
  const std::string& path_;
  Route& route_;
  Fd at_;
  mode_t mode_ = S_IFDIR;
  int links_ = 0;
};

}  // namespace

Result<Located> locate(Survey& survey, const Task& task, bool anchor, Route& route) {
  route = Route();
  route.isAnchored = anchor;
  return Walk(survey, task, route).run();
}

}  // namespace hoststate::inotify
