#include "host/statmount.h"

#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <unordered_set>

#include "base/syscalls.h"
#include "host/mountinfo.h"

namespace hoststate::host {
namespace {

// Absent from older headers.
constexpr uint64_t kFromRoot = ~uint64_t{0};
constexpr uint64_t kSuperblock = 0x1, kBasic = 0x2, kPropagateFrom = 0x4, kRoot = 0x8,
                   kPoint = 0x10, kType = 0x20, kOptions = 0x80, kSubtype = 0x100, kSource = 0x200;
constexpr uint64_t kAtimeMask = 0x70, kRelatime = 0, kNoatime = 0x10;
constexpr uint64_t kLazytime = 1 << 25;

struct Request {
  uint32_t size, spare;
  uint64_t id, parameter;
};

// The strings follow it, and are given by their offset.
struct Header {
  uint32_t size, options;
  uint64_t mask;
  uint32_t major, minor;
  uint64_t magic;
  uint32_t superFlags, type;
  uint64_t uniqueId, uniqueParentId;
  uint32_t id, parentId;
  uint64_t attributes, propagation, peerGroup, master, propagateFrom;
  uint32_t root, point;
  uint64_t namespaceId;
  uint32_t subtype, source;
  uint64_t spare[48];
};
static_assert(sizeof(Header) == 512);

struct Answer {
  Header header;
  std::vector<char> bytes = std::vector<char>(2048);

  const char* text(uint64_t field, uint32_t offset) const {
    return header.mask & field ? &bytes[sizeof header + offset] : "";
  }
};

Result<bool> ask(uint64_t uniqueId, uint64_t fields, Answer& answer) {
  const Request request{sizeof request, 0, uniqueId, fields};
  while (callKernel(Syscall::kStatmount, &request, answer.bytes.data(), answer.bytes.size(), 0) <
         0) {
    if (errno == ENOENT || errno == EPERM) return false;
    if (errno != EOVERFLOW || answer.bytes.size() > (64 << 20)) return lastFailure("statmount");
    answer.bytes.resize(answer.bytes.size() * 4);
  }
  std::memcpy(&answer.header, answer.bytes.data(), sizeof answer.header);
  return true;
}

void appendEscaped(std::string& line, const char* text, const char* special) {
  for (; *text != '\0'; ++text) {
    if (std::strchr(special, *text) == nullptr) {
      line += *text;
    } else {
      line +=
          {'\\', char('0' + (*text >> 6)), char('0' + (*text >> 3 & 7)), char('0' + (*text & 7))};
    }
  }
}

// A security module may refuse statmount for a mount that mountinfo still shows.
bool isDenied(const Result<bool>& found) {
  return !found && (found.failure().code == EACCES || found.failure().code == ENOSYS);
}

// The mounts up to that one, in order.
Result<std::vector<uint64_t>> listMountsUpTo(uint64_t uniqueId) {
  Result<std::vector<uint64_t>> ids = listMounts();
  if (ids) ids->erase(std::upper_bound(ids->begin(), ids->end(), uniqueId), ids->end());
  return ids;
}

// mountinfo has no unique ids, but has the order of listmount. So the lines that no other mount
// accounts for are those of the denied ones, in turn.
Result<std::optional<std::string>> findInMountinfo(uint64_t uniqueId) {
  constexpr int kAttempts = 100;
  Mountinfo table;
  if (Status opened = table.open(); !opened) return opened.failure();
  Answer answer;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Result<std::vector<uint64_t>> ids = listMountsUpTo(uniqueId);
    if (!ids) return ids.failure();
    if (ids->empty() || ids->back() != uniqueId) return std::optional<std::string>();
    std::unordered_set<uint64_t> accounted;
    std::vector<uint64_t> denied;
    for (const uint64_t id : *ids) {
      const Result<bool> found = ask(id, kBasic, answer);
      if (id == uniqueId || isDenied(found))
        denied.push_back(id);
      else if (!found)
        return found.failure();
      else if (*found)
        accounted.insert(answer.header.id);
    }
    const Result<std::string> text = table.read();
    const Result<std::vector<uint64_t>> later = listMountsUpTo(uniqueId);
    if (!text || !later) return text ? later.failure() : text.failure();
    if (!std::includes(later->begin(), later->end(), denied.begin(), denied.end()) ||
        !std::includes(ids->begin(), ids->end(), later->begin(), later->end())) {
      continue;
    }
    size_t left = denied.size();
    for (const std::string_view line : splitLines(*text)) {
      if (accounted.count(std::strtoull(line.data(), nullptr, 10)) == 0 && --left == 0)
        return std::optional<std::string>(line);
    }
  }
  return Failure{EACCES, "statmount"};
}

}  // namespace

bool hasStatmount() {
  const Request request{sizeof request, 0, kFromRoot, 0};
  uint64_t ids[4];
  const long count = callKernel(Syscall::kListmount, &request, ids, 4, 0);
  Answer answer;
  // A source that is empty is not given either, so several are asked.
  for (long index = 0; index < count; ++index) {
    const Result<bool> found = ask(ids[index], kSource, answer);
    if (found && *found && (answer.header.mask & kSource)) return true;
  }
  return false;
}

Result<std::vector<uint64_t>> listMounts() {
  std::vector<uint64_t> ids;
  for (size_t room = 256;; room *= 4) {
    const size_t known = ids.size();
    const Request request{sizeof request, 0, kFromRoot, known > 0 ? ids.back() : 0};
    ids.resize(known + room);
    const long count = callKernel(Syscall::kListmount, &request, &ids[known], room, 0);
    if (count < 0) return lastFailure("listmount");
    ids.resize(known + count);
    if (static_cast<size_t>(count) < room) return ids;
  }
}

bool hasManyMounts(size_t count) {
  const Request request{sizeof request, 0, kFromRoot, 0};
  std::vector<uint64_t> ids(count + 1);
  return callKernel(Syscall::kListmount, &request, ids.data(), ids.size(), 0) >
         static_cast<long>(count);
}

Result<std::optional<std::string>> describeMount(uint64_t uniqueId, bool hasMand) {
  constexpr char kInPaths[] = " \t\n\\", kInNames[] = " \t\n\\#";
  Answer answer;
  const Result<bool> found = ask(uniqueId,
                                 kSuperblock | kBasic | kPropagateFrom | kRoot | kPoint | kType |
                                     kOptions | kSubtype | kSource,
                                 answer);
  if (isDenied(found)) return findInMountinfo(uniqueId);
  if (!found) return found.failure();
  const Header& mount = answer.header;
  if (!*found || *answer.text(kPoint, mount.point) == '\0') return std::optional<std::string>();

  std::string line = std::to_string(mount.id) + ' ' + std::to_string(mount.parentId) + ' ' +
                     std::to_string(mount.major) + ':' + std::to_string(mount.minor) + ' ';
  const auto appendIf = [&line](bool isSet, const char* word) { line += isSet ? word : ""; };
  appendEscaped(line, answer.text(kRoot, mount.root), kInPaths);
  line += ' ';
  appendEscaped(line, answer.text(kPoint, mount.point), kInPaths);
  line += mount.attributes & 0x1 ? " ro" : " rw";
  appendIf(mount.attributes & 0x2, ",nosuid");
  appendIf(mount.attributes & 0x4, ",nodev");
  appendIf(mount.attributes & 0x8, ",noexec");
  appendIf((mount.attributes & kAtimeMask) == kNoatime, ",noatime");
  appendIf(mount.attributes & 0x80, ",nodiratime");
  appendIf((mount.attributes & kAtimeMask) == kRelatime, ",relatime");
  appendIf(mount.attributes & 0x200000, ",nosymfollow");
  appendIf(mount.attributes & 0x100000, ",idmapped");
  if (mount.propagation & MS_SHARED) line += " shared:" + std::to_string(mount.peerGroup);
  if (mount.propagation & MS_SLAVE) line += " master:" + std::to_string(mount.master);
  if (mount.propagateFrom != 0 && mount.propagateFrom != mount.master) {
    line += " propagate_from:" + std::to_string(mount.propagateFrom);
  }
  appendIf(mount.propagation & MS_UNBINDABLE, " unbindable");
  line += " - ";
  appendEscaped(line, answer.text(kType, mount.type), kInNames);
  appendIf(mount.mask & kSubtype, ".");
  appendEscaped(line, answer.text(kSubtype, mount.subtype), kInNames);
  line += ' ';
  appendEscaped(line, answer.text(kSource, mount.source), kInNames);
  line += mount.superFlags & MS_RDONLY ? " ro" : " rw";
  appendIf(mount.superFlags & MS_SYNCHRONOUS, ",sync");
  appendIf(mount.superFlags & MS_DIRSYNC, ",dirsync");
  appendIf(hasMand, ",mand");
  appendIf(mount.superFlags & kLazytime, ",lazytime");
  const char* options = answer.text(kOptions, mount.options);
  appendIf(*options != '\0', ",");
  return std::optional(line + options);
}

Result<std::optional<int64_t>> reusableIdOf(uint64_t uniqueId) {
  Answer answer;
  const Result<bool> found = ask(uniqueId, kBasic, answer);
  if (isDenied(found)) {
    const Result<std::optional<std::string>> line = findInMountinfo(uniqueId);
    if (!line) return line.failure();
    return *line ? std::optional<int64_t>(std::atoll((*line)->c_str())) : std::nullopt;
  }
  if (!found) return found.failure();
  return *found ? std::optional<int64_t>(answer.header.id) : std::nullopt;
}

}  // namespace hoststate::host
