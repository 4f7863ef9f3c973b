#include "host/id_maps.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdio>
#include <cstdlib>

#include "fs/contents.h"
#include "fs/listing.h"
#include "host/mountinfo.h"

namespace hoststate::host {
namespace {

// A kernel without user namespaces has no such file.
bool isOwnUserNamespace(const struct stat& space) {
  struct stat ours;
  return stat(ownPath("/proc/self/ns/user").c_str(), &ours) < 0 || fs::isSameInode(ours, space);
}

// Our id for the lowest of theirs, which is their root unless they have none.
std::optional<uint32_t> lowestIdOf(const std::string& map) {
  std::optional<uint32_t> lowest, found;
  const std::string text = map + '\n';
  for (const std::string_view line : splitLines(text)) {
    uint32_t inside, outside;
    if (std::sscanf(std::string(line).c_str(), "%u %u", &inside, &outside) != 2) continue;
    if (lowest && *lowest < inside) continue;
    lowest = inside;
    found = outside;
  }
  return found;
}

}  // namespace

Status readIdMaps(const Fd& process, Root& root) {
  struct stat space;
  if (fstatat(process.get(), "ns/user", &space, 0) < 0) {
    return access(ownPath("/proc/self/ns/user").c_str(), F_OK) < 0 ? Status(Done{})
                                                                   : Failure{ESRCH, "open"};
  }
  if (isOwnUserNamespace(space)) return Done{};
  const std::optional<std::string> users = fs::readKernelFile(process.get(), "uid_map");
  const std::optional<std::string> groups = fs::readKernelFile(process.get(), "gid_map");
  if (!users || !groups) return lastFailure("open");
  root.ids = IdMaps{*users, *groups, std::nullopt};
  const std::optional<uint32_t> uid = lowestIdOf(*users), gid = lowestIdOf(*groups);
  if (uid && gid) root.ids->creator = FileOwner{*uid, *gid};
  return Done{};
}

Status readIdMapsOfOwner(Root& root) {
  constexpr int kGetUserNamespace = _IO(0xb7, 0x1);
  // It fails for what can't be entered either.
  const Result<fs::Opened> owner =
      fs::withStatus(Fd(ioctl(root.mountNamespace.get(), kGetUserNamespace)), {});
  if (!owner || isOwnUserNamespace(owner->status)) return Done{};
  Result<fs::Listing> proc = fs::Listing::open(AT_FDCWD, ownPath("/proc").c_str(), "/proc");
  if (!proc) return proc.failure();
  while (const char* name = proc->next()) {
    if (std::atoi(name) <= 0) continue;
    const Fd process(openat(proc->fd(), name, O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct stat space;
    if (process && fstatat(process.get(), "ns/user", &space, 0) == 0 &&
        fs::isSameInode(space, owner->status) && readIdMaps(process, root)) {
      return Done{};
    }
  }
  root.ids = IdMaps{};
  return Done{};
}

}  // namespace hoststate::host
