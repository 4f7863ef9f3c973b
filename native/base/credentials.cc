#include "base/credentials.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <mutex>

#include "base/syscalls.h"

namespace hoststate {
namespace {

// These calls report no error, but give the id that was in force. -1 is none, and changes nothing.
bool setId(Syscall syscall, uint32_t id) {
  callKernel(syscall, id);
  return static_cast<uint32_t>(callKernel(syscall, -1)) == id;
}

uint32_t idOf(Syscall syscall, uint32_t effective) {
  const long id = callKernel(syscall, -1);
  return id == -1 ? effective : static_cast<uint32_t>(id);
}

}  // namespace

FileOwner fileOwner() {
  return {idOf(Syscall::kSetfsuid, geteuid()), idOf(Syscall::kSetfsgid, getegid())};
}

Status setFileOwner(FileOwner owner) {
  constexpr uint32_t kVersion3 = 0x20080522;
  uint32_t header[] = {kVersion3, 0}, capabilities[6] = {};
  if (syscall(SYS_capget, header, capabilities) < 0) return lastFailure("capget");
  const FileOwner before = fileOwner();

  // A change makes the whole process undumpable. Never destroyed, as abandoned threads may use it.
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  const bool wasDumpable = prctl(PR_GET_DUMPABLE) == 1;
  // An fsuid that leaves 0 takes CAP_CHOWN, CAP_DAC_OVERRIDE and their like with it.
  const char* refused = nullptr;
  if (callKernel(Syscall::kCapset, header, capabilities) < 0) {
    refused = "capset";
  } else if (owner.gid != before.gid && !setId(Syscall::kSetfsgid, owner.gid)) {
    refused = "setfsgid";
  } else if (owner.uid != before.uid && !setId(Syscall::kSetfsuid, owner.uid)) {
    refused = "setfsuid";
    setId(Syscall::kSetfsgid, before.gid);
  } else {
    callKernel(Syscall::kCapset, header, capabilities);
  }
  if (wasDumpable) prctl(PR_SET_DUMPABLE, 1);
  return refused ? Failure{EPERM, refused} : Status(Done{});
}

}  // namespace hoststate
