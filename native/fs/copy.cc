#include "fs/copy.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "base/pool.h"
#include "base/syscalls.h"
#include "fs/contents.h"
#include "fs/writers.h"

namespace hoststate::fs {
namespace {

constexpr off_t kBytesInKernel = 8 << 20, kBytesInBuffer = 128 << 10;

Failure changedWhileRead(const std::string& path) {
  return changedMeanwhile("read", path, "it changed while it was read");
}

Result<Opened> openSeen(const SeenFile& file) {
  Result<Opened> opened = withStatus(openPath(file.path), file.path);
  if (!opened && opened.failure().symlink) return changedMeanwhile("open", file.path);
  if (!opened) return lostSight(opened.failure());
  if (Status same = requireSeen(*opened, file.seen, "read", file.path); !same)
    return same.failure();
  if (!S_ISREG(opened->status.st_mode)) return changedMeanwhile("open", file.path);
  return opened;
}

Status requireUnchanged(const Opened& file, const std::string& path) {
  const auto isSame = [](const timespec& a, const timespec& b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
  };
  const struct stat& then = file.status;
  struct stat now;
  if (fstat(file.fd.get(), &now) < 0) return lastFailure("stat", path);
  if (now.st_size != then.st_size || !isSame(now.st_mtim, then.st_mtim) ||
      !isSame(now.st_ctim, then.st_ctim)) {
    return changedWhileRead(path);
  }
  return Done{};
}

// Fills `part`, unless the file ends first; it is then cut to what was read.
Status readPart(const Fd& fd, std::vector<char>& part, const std::string& path) {
  if (isCancelled()) return Failure{ECANCELED, "read", path};
  for (size_t filled = 0; filled < part.size();) {
    const ssize_t length = read(fd.get(), part.data() + filled, part.size() - filled);
    if (length < 0) return lastFailure("read", path);
    filled += length;
    if (length == 0) part.resize(filled);
  }
  return Done{};
}

// Gives the number of bytes that are left. Whatever stopped it, a plain read or write will tell.
off_t copyInKernel(const Fd& from, const Fd& to, off_t left) {
  // The first can share blocks, or copy on the server. The second works between filesystems.
  for (const bool isRange : {true, false}) {
    while (left > 0 && !isCancelled()) {
      const size_t most = std::min(left, kBytesInKernel);
      const ssize_t copied =
          isRange
              ? callKernel(Syscall::kCopyFileRange, from.get(), nullptr, to.get(), nullptr, most, 0)
              : callKernel(Syscall::kSendfile, to.get(), from.get(), nullptr, most);
      if (copied <= 0) break;
      left -= copied;
    }
  }
  return left;
}

}  // namespace

Status copyFile(const SeenFile& source, const Fd& to, const std::string& path) {
  const Result<Opened> file = openSeen(source);
  if (!file) return file.failure();
  // Once the clock has moved on, any write shows in the file's times.
  if (wasJustChanged(file->status)) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  // As in `readFile`, writers are looked for before and after, and are not kept waiting.
  ReadLease lease(*file, source.path);
  lease.unlock();
  if (!lease.readable()) return lease.readable().failure();
  if (Status quiet = lease.requireNoWriter(); !quiet) return quiet;
  const Fd& from = *lease.readable();

  std::vector<char> part;
  for (off_t left = copyInKernel(from, to, file->status.st_size); left > 0; left -= part.size()) {
    part.resize(std::min(left, kBytesInBuffer));
    if (Status filled = readPart(from, part, source.path); !filled) return filled;
    if (part.empty()) return changedWhileRead(source.path);
    if (Status written = writeAll(to, {part.data(), part.size()}, path); !written) return written;
  }
  if (hasWriter(from).value_or(false)) return beingWritten(source.path);
  return requireUnchanged(*file, source.path);
}

Result<bool> haveSameContents(const SeenFile& first, const SeenFile& second) {
  const Result<Opened> a = openSeen(first);
  if (!a) return a.failure();
  const Result<Opened> b = openSeen(second);
  if (!b) return b.failure();
  const Result<Fd> fromA = reopen(a->fd, O_RDONLY, first.path);
  if (!fromA) return fromA.failure();
  const Result<Fd> fromB = reopen(b->fd, O_RDONLY, second.path);
  if (!fromB) return fromB.failure();

  bool isSame = a->status.st_size == b->status.st_size;
  std::vector<char> ofA(kBytesInBuffer), ofB(kBytesInBuffer);
  for (off_t left = a->status.st_size; isSame && left > 0; left -= kBytesInBuffer) {
    if (Status filled = readPart(*fromA, ofA, first.path); !filled) return filled.failure();
    if (Status filled = readPart(*fromB, ofB, second.path); !filled) return filled.failure();
    isSame = ofA == ofB;
  }
  if (Status same = requireUnchanged(*a, first.path); !same) return same.failure();
  if (Status same = requireUnchanged(*b, second.path); !same) return same.failure();
  return isSame;
}

}  // namespace hoststate::fs
