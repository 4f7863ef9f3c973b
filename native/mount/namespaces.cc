#include "mount/namespaces.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "fs/listing.h"
#include "host/mountinfo.h"

namespace hoststate::mount {
namespace {

bool has(const std::vector<std::string>& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The line without the numbers that differ between copies of one mount.
std::string withoutIds(std::string_view line) {
  std::string text;
  for (const int index : {2, 3, 4}) (text += host::fieldOf(line, index)) += ' ';
  return text;
}

std::string chooseLines(std::string_view table, const MountFilter& filter,
                        std::unordered_set<std::string>& seenChildren) {
  const auto lines = host::splitLines(table);
  std::string chosen;
  std::unordered_map<std::string_view, std::string_view> parents;
  for (const auto line : lines) {
    const auto hasField = [&](const std::vector<std::string>& words, int index) {
      return !words.empty() && has(words, host::fieldOf(line.substr(line.find(" - ")), index));
    };
    if (!has(filter.devices, host::fieldOf(line, 2)) && !hasField(filter.sources, 3)) {
      if (hasField(filter.types, 2)) (chosen += line) += '\n';
      continue;
    }
    (chosen += line) += '\n';
    if (filter.withChildren) parents[host::fieldOf(line, 0)] = line;
  }
  if (parents.empty()) return chosen;
  for (const auto line : lines) {
    const auto parent = parents.find(host::fieldOf(line, 1));
    if (parent != parents.end() && parents.count(host::fieldOf(line, 0)) == 0 &&
        seenChildren.insert(withoutIds(parent->second) + withoutIds(line)).second) {
      (chosen += line) += '\n';
    }
  }
  return chosen;
}

// Without CAP_SYS_PTRACE, as in Docker, the links of another user's process are closed to us but
// its mountinfo is not. The id of its first mount then tells its namespace from others.
std::string firstMountOf(int proc, const std::string& name) {
  const Fd fd(openat(proc, (name + "/mountinfo").c_str(), O_RDONLY | O_CLOEXEC));
  char start[16];
  const ssize_t length = fd ? read(fd.get(), start, sizeof start) : 0;
  return length > 0 ? std::string(host::fieldOf(std::string_view(start, length), 0)) : "";
}

// Any other error leaves it unknown what the process has mounted.
bool isGoneOrClosed(int code) {
  return code == ENOENT || code == ESRCH || code == EINVAL || code == EACCES || code == EPERM;
}

}  // namespace

Result<std::vector<ForeignMounts>> findForeignMounts(const MountFilter& filter, Share share) {
  Result<fs::Listing> processes = fs::Listing::open(AT_FDCWD, "/proc", "/proc");
  if (!processes) return processes.failure();
  const int proc = processes->fd();
  std::vector<ForeignMounts> found;
  std::set<std::string> seen;
  std::unordered_set<std::string> seenChildren;
  while (const char* entry = processes->next()) {
    if (std::atoi(entry) <= 0) continue;
    const std::string name = entry;
    const std::string space = readLink(proc, name + "/ns/mnt");
    if (space.empty() && !isGoneOrClosed(errno)) return lastFailure("readlink", "/proc/" + name);
    const bool isClosed = space.empty() && errno == EACCES && filter.withChildren;
    const size_t number = isClosed ? std::atoi(entry) : std::hash<std::string>()(space);
    if ((!isClosed && (space.empty() || space == filter.except)) ||
        number % share.count != static_cast<size_t>(share.index)) {
      continue;
    }
    // A process in a chroot sees only a part of its namespace.
    const std::string root = isClosed ? "/" : readLink(proc, name + "/root");
    if (root.empty() && !isGoneOrClosed(errno)) return lastFailure("readlink", "/proc/" + name);
    const std::string view = isClosed ? firstMountOf(proc, name) : space + root;
    if (root.empty() || view.empty() || seen.count(view) > 0) continue;
    const Fd fd(openat(proc, (name + "/mountinfo").c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd && !isGoneOrClosed(errno)) return lastFailure("open", "/proc/" + name);
    const Result<std::string> text = fd ? fs::readAll(fd, SIZE_MAX, name) : Failure{};
    if (fd && !text && !isGoneOrClosed(text.failure().code)) return text.failure();
    // The process has ended; another may live in its namespace.
    if (!text) continue;
    seen.insert(view);
    std::string lines = chooseLines(*text, filter, seenChildren);
    if (!lines.empty())
      found.push_back({describeProcess(proc, name, space), root, std::move(lines)});
  }
  if (errno != 0) return lastFailure("readdir", "/proc");
  return found;
}

}  // namespace hoststate::mount
