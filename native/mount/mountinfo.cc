#include "mount/mountinfo.h"

#include <fcntl.h>
#include <poll.h>

#include <cstdint>

#include "fs/contents.h"

namespace hoststate::mount {
namespace {

constexpr char kPath[] = "/proc/self/mountinfo";
constexpr int kReads = 3;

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
  // A read is no snapshot, so it is repeated if the table moved under it. After the last try the
  // change is left for the next call to notice.
  for (int reads = 1;; ++reads) {
    if (lseek(fd_.get(), 0, SEEK_SET) < 0) return lastFailure("lseek", kPath);
    Result<std::string> text = fs::readAll(fd_, SIZE_MAX, kPath);
    if (!text || reads == kReads || !changed()) return text;
  }
}

}  // namespace hoststate::mount
