#include "mount/mountinfo.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/utsname.h>

#include <cstdint>
#include <cstdio>

#include "fs/contents.h"

namespace hoststate::mount {
namespace {

constexpr char kPath[] = "/proc/self/mountinfo";

// Before Linux 5.8 a read could skip a mount while others came and went.
int readsForOneTable() {
  utsname system;
  int major = 0, minor = 0;
  if (uname(&system) == 0) std::sscanf(system.release, "%d.%d", &major, &minor);
  return major > 5 || (major == 5 && minor >= 8) ? 1 : 5;
}

}  // namespace

Result<Fd> openMountinfo() {
  Fd fd(open(kPath, O_RDONLY | O_CLOEXEC));
  if (!fd) return lastFailure("open", kPath);
  return fd;
}

bool Mountinfo::changed() {
  pollfd request{fd_.get(), POLLPRI, 0};
  return !fd_ || retryInterrupted([&] { return poll(&request, 1, 0); }) != 0;
}

Result<std::string> Mountinfo::read() {
  if (!fd_) {
    Result<Fd> opened = openMountinfo();
    if (!opened) return opened.failure();
    fd_ = std::move(*opened);
  }
  changed();
  // A change during the last read is left for the next call to notice.
  static const int kReads = readsForOneTable();
  for (int reads = 1;; ++reads) {
    if (lseek(fd_.get(), 0, SEEK_SET) < 0) return lastFailure("lseek", kPath);
    Result<std::string> text = fs::readAll(fd_, SIZE_MAX, kPath);
    if (!text || reads == kReads || !changed()) return text;
  }
}

}  // namespace hoststate::mount
