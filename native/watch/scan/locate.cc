#include "watch/scan/locate.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <algorithm>

#include "fs/walk.h"
#include "watch/model/paths.h"
#include "watch/scan/directory.h"

namespace hoststate::watch {
namespace {

constexpr int kMostLinks = 40;

class Walk {
 public:
  Walk(const std::string& path, const LocateOptions& options, Route& route)
      : options_(options), path_(path), route_(route) {}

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
      route_.steps.push_back({next, options_.watch ? options_.watch(at_, next) : -1, isLast});
    }
    if (const int code = options_.approach ? options_.approach(next) : 0)
      return Failure{code, "open", path_};

    // It is O_DIRECTORY that triggers an automount.
    const bool isPassive = options_.isPassive;
    Fd inode(isPassive ? -1 : openat(at_.get(), name.c_str(), O_PATH | kDirectoryFlags));
    if (!inode && (isPassive || errno == ENOTDIR)) {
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
    const std::vector<uid_t>& trusted = options_.trusted;
    Symlink found{linkPath, target, owner};
    found.leadsElsewhere = fs::leadsElsewhere(at_, found);
    if (found.leadsElsewhere ||
        (!trusted.empty() && std::find(trusted.begin(), trusted.end(), owner) == trusted.end())) {
      return Failure{ELOOP, "open", path_, {}, found};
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

  const LocateOptions& options_;
  const std::string& path_;
  Route& route_;
  Fd at_;
  mode_t mode_ = S_IFDIR;
  int links_ = 0;
};

}  // namespace

Result<Located> locate(const std::string& path, const LocateOptions& options, Route& route) {
  route = Route();
  return Walk(path, options, route).run();
}

}  // namespace hoststate::watch
