#include "mount/privilege.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "base/fd.h"

namespace hoststate::mount {

bool hasSysAdmin() {
  constexpr uint32_t kVersion3 = 0x20080522, kSysAdmin = 1u << 21;
  struct {
    uint32_t version;
    int pid;
  } header{kVersion3, 0};
  struct {
    uint32_t effective, permitted, inheritable;
  } sets[2] = {};
  return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & kSysAdmin) != 0;
}

bool isInForeignMountNamespace() {
  constexpr int kGetUserNamespace = _IO(0xb7, 0x1);
  const Fd mounts(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
  if (!mounts) return false;
  const Fd owner(ioctl(mounts.get(), kGetUserNamespace));
  return !owner && errno == EPERM;
}

}  // namespace hoststate::mount
