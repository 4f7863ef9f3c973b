#include "mount/references.h"

#include <fcntl.h>
#include <limits.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <set>

#include "fs/contents.h"
#include "fs/listing.h"

namespace hoststate::mount {
namespace {

std::optional<std::string> readText(int directory, const std::string& name) {
  const Fd fd(openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  Result<std::string> text = fs::readAll(fd, SIZE_MAX, name);
  return text ? std::optional(std::move(*text)) : std::nullopt;
}

class Scan {
 public:
  Scan(const std::vector<std::string>& directories, const std::vector<std::string>& sockets)
      : directories_(directories), sockets_(sockets.begin(), sockets.end()) {}

  void visitProcess(int proc, const std::string& name) {
    pid_ = std::atoi(name.c_str());
    const size_t first = result.found.size();
    if (!visitTask(proc, name)) {
      // The leader has exited, but its other threads may live on.
      Result<fs::Listing> threads = fs::Listing::open(proc, (name + "/task").c_str(), name);
      for (const char* thread; threads && (thread = threads->next());) {
        if (name != thread && visitTask(threads->fd(), thread)) break;
      }
    }
    if (result.found.size() == first) return;
    std::string command = readText(proc, name + "/comm").value_or("\n");
    if (!command.empty()) command.pop_back();
    for (size_t i = first; i < result.found.size(); ++i) result.found[i].command = command;
  }

  References result;

 private:
  // Returns false if the task has no working directory, and so has exited.
  bool visitTask(int parent, const std::string& name) {
    task_.reset(openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!task_ || !visitLink("cwd", "cwd")) return noteFailure();
    visitLink("root", "root");
    // A kernel thread has no program, files or mappings.
    if (!visitLink("exe", "exe")) return true;
    mapped_ = {std::string(link_)};
    visitFds();
    visitMappings();
    return true;
  }

  bool noteFailure() {
    const bool isGone = errno == ENOENT || errno == ESRCH;
    if (!isGone) result.complete = false;
    return !isGone;
  }

  bool isWanted(std::string_view path) const {
    return std::any_of(directories_.begin(), directories_.end(), [path](const std::string& top) {
      if (path.substr(0, top.size()) != top) return false;
      const std::string_view rest = path.substr(top.size());
      return rest.empty() || rest[0] == '/' || top == "/" || rest == " (deleted)";
    });
  }

  bool readLink(int directory, const char* name) {
    const ssize_t length = readlinkat(directory, name, buffer_, sizeof buffer_);
    link_ = std::string_view(buffer_, std::max<ssize_t>(length, 0));
    return length >= 0;
  }

  void add(const char* kind, std::string_view path, int64_t mountId) {
    result.found.push_back({pid_, kind, std::string(path), mountId, {}});
  }

  int64_t mountIdBehind(const char* name) const {
    const Fd fd(openat(task_.get(), name, O_PATH | O_CLOEXEC));
    if (!fd) return -1;
    const Result<int64_t> id = fs::mountIdOf(fd);
    return id ? *id : -1;
  }

  bool visitLink(const char* name, const char* kind) {
    if (!readLink(task_.get(), name)) return false;
    if (isWanted(link_)) add(kind, link_, mountIdBehind(name));
    return true;
  }

  void visitFds() {
    Result<fs::Listing> fds = fs::Listing::open(task_.get(), "fd", "fd");
    if (!fds) {
      errno = fds.failure().code;
      noteFailure();
      return;
    }
    while (const char* number = fds->next()) {
      if (!readLink(fds->fd(), number)) {
        noteFailure();
      } else if (isWanted(link_)) {
        const auto info = readText(task_.get(), std::string("fdinfo/") + number);
        const char* field = info ? std::strstr(info->c_str(), "mnt_id:") : nullptr;
        if (info) add("fd", link_, field ? std::atoll(field + std::strlen("mnt_id:")) : -1);
      } else if (sockets_.count(link_) > 0) {
        add("socket", link_, -1);
      }
    }
  }

  void visitMappings() {
    const std::optional<std::string> maps = readText(task_.get(), "maps");
    if (!maps) {
      noteFailure();
      return;
    }
    for (std::string_view rest = *maps; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      const std::string_view path = line.substr(std::min(line.find('/'), line.size()));
      if (path.empty() || !isWanted(path) || !mapped_.emplace(path).second) continue;
      char* dash;
      const uint64_t start = std::strtoull(line.data(), &dash, 16);
      char name[64];
      std::snprintf(name, sizeof name, "map_files/%" PRIx64 "-%llx", start,
                    std::strtoull(dash + 1, nullptr, 16));
      add("mmap", path, mountIdBehind(name));
    }
  }

  const std::vector<std::string>& directories_;
  const std::set<std::string, std::less<>> sockets_;
  int pid_ = 0;
  Fd task_;
  std::set<std::string> mapped_;
  char buffer_[PATH_MAX];
  std::string_view link_;
};

}  // namespace

Result<References> findReferences(const std::vector<std::string>& directories,
                                  const std::vector<std::string>& sockets, Share share) {
  Result<fs::Listing> proc = fs::Listing::open(AT_FDCWD, "/proc", "/proc");
  if (!proc) return proc.failure();
  Scan scan(directories, sockets);
  while (const char* name = proc->next()) {
    const int pid = std::atoi(name);
    if (pid > 0 && pid % share.count == share.index) scan.visitProcess(proc->fd(), name);
  }
  return std::move(scan.result);
}

}  // namespace hoststate::mount
