#include "fs/contents.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "fs/writers.h"

namespace hoststate::fs {
namespace {

// Stops at the end, or once it has `limit` bytes.
Result<std::string> readUpTo(const Fd& fd, size_t limit, uint64_t likelyBytes,
                             const std::string& path) {
  std::string bytes;
  bytes.reserve(std::min<uint64_t>(limit, likelyBytes));
  char chunk[65536];
  while (bytes.size() < limit) {
    const size_t wanted = std::min(sizeof chunk, limit - bytes.size());
    const ssize_t length = retryInterrupted([&] { return read(fd.get(), chunk, wanted); });
    if (length < 0) return lastFailure("read", path);
    if (length == 0) break;
    bytes.append(chunk, length);
  }
  return bytes;
}

Result<std::string> readWhole(const Fd& fd, size_t maxBytes, uint64_t likelyBytes,
                              const std::string& path) {
  Result<std::string> bytes = readUpTo(fd, std::max(maxBytes, maxBytes + 1), likelyBytes, path);
  if (bytes && bytes->size() > maxBytes) return Failure{EFBIG, "read", path};
  return bytes;
}

Result<FileContents> readOpened(const Opened& file, const Result<Fd>& readable,
                                const ReadRequest& request, const std::string& path) {
  if (!readable) return readable.failure();
  if (request.offset > 0 && lseek(readable->get(), request.offset, SEEK_SET) < 0) {
    return lastFailure("read", path);
  }
  Result<std::string> bytes = (request.offset < 0 ? readWhole : readUpTo)(
      *readable, request.maxBytes, file.status.st_size, path);
  if (!bytes) return bytes.failure();
  const bool isSecret =
      request.askSecret && fgetxattr(readable->get(), kSecretAttribute, nullptr, 0) >= 0;
  return FileContents{std::move(*bytes), describe(file), isSecret};
}

}  // namespace

Result<std::string> readAll(const Fd& fd, size_t maxBytes, const std::string& path) {
  return readWhole(fd, maxBytes, 0, path);
}

std::optional<std::string> readKernelFile(int directory, const std::string& name) {
  const Fd fd(openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  Result<std::string> text = readAll(fd, SIZE_MAX, name);
  if (!text) return std::nullopt;
  if (!text->empty() && text->back() == '\n') text->pop_back();
  return std::move(*text);
}

Status writeAll(const Fd& fd, std::string_view bytes, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd.get(), bytes.data(), bytes.size());
    if (written < 0) return lastFailure("write", path);
    bytes.remove_prefix(written);
  }
  return Done{};
}

Result<FileContents> readFile(const std::string& path, const ReadRequest& request) {
  const Result<Opened> file = withStatus(openPath(path), path);
  if (!file) return file.failure();
  if (Status placed = requireMount(file->fd, request.mountId, "read", path); !placed) {
    return placed.failure();
  }
  if (S_ISDIR(file->status.st_mode)) return Failure{EISDIR, "read", path};
  if (!S_ISREG(file->status.st_mode)) return Failure{EINVAL, "read", path, "not a regular file"};
  if (request.whileWritten) {
    return readOpened(*file, reopen(file->fd, O_RDONLY, path), request, path);
  }
  // While a lease is held, another's open with O_NONBLOCK fails. So writers are looked for before
  // and after the read, and one that came and went in between shows in the file's times.
  ReadLease lease(*file, path);
  lease.unlock();
  if (!lease.readable()) return lease.readable().failure();
  if (Status quiet = lease.requireNoWriter(); !quiet) return quiet.failure();
  const bool timesMayMiss = wasJustChanged(file->status);
  Result<FileContents> contents = readOpened(*file, lease.readable(), request, path);
  if (!contents) return contents;
  if (timesMayMiss && file->status.st_blocks > 0) {
    const Result<FileContents> again =
        readOpened(*file, reopen(file->fd, O_RDONLY, path), request, path);
    if (!again) return again.failure();
    if (again->bytes != contents->bytes) return beingWritten(path);
  }
  if (hasWriter(*lease.readable()).value_or(false) || !lease.isUndisturbed()) {
    return beingWritten(path);
  }
  return contents;
}

}  // namespace hoststate::fs
