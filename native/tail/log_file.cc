#include "tail/log_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/pool.h"
#include "base/thread.h"
#include "fs/entry.h"
#include "fs/statx.h"
#include "fs/writers.h"

namespace hoststate::tail {
namespace {

// A process that was killed a moment ago may still hold the lock.
constexpr int kLockTries = 200;
constexpr int kLockPauseUs = 10'000;

double millisecondsOf(int64_t seconds, int64_t nanoseconds) {
  return static_cast<double>(seconds) * 1e3 + static_cast<double>(nanoseconds) / 1e6;
}

// Less than `length` only at the end of the file.
ssize_t readAt(const Fd& fd, char* into, size_t length, int64_t offset) {
  size_t done = 0;
  while (done < length) {
    const ssize_t count = pread(fd.get(), into + done, length - done, offset + done);
    if (count < 0) return -1;
    if (count == 0) break;
    done += count;
  }
  return done;
}

ReadStatus readLog(const ReadRequest& request, size_t headLength, char* into) {
  const Fd& fd = request.file->fd();
  // Asked first: with no writer, the read that follows has all that was written.
  const std::optional<bool> hasWriter = request.asksForWriter ? fs::hasWriter(fd) : std::nullopt;
  // The head comes last, so that it shows a truncation during the read.
  const ssize_t length = readAt(fd, into, request.length, request.offset);
  const ssize_t head = length < 0 ? -1 : readAt(fd, into + length, headLength, 0);
  struct stat status;
  if (head < 0 || fstat(fd.get(), &status) < 0) {
    return {static_cast<double>(errno), 0, 0, 0, 0, 0, 0};
  }
  return {0,
          static_cast<double>(status.st_size),
          millisecondsOf(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
          static_cast<double>(status.st_nlink),
          hasWriter ? static_cast<double>(*hasWriter) : -1,
          static_cast<double>(length),
          static_cast<double>(head)};
}

}  // namespace

HeldFile::~HeldFile() {
  if (!fd_) return;
  (void)startAbandonableThread("hoststate-close", [fd = std::make_shared<Fd>(std::move(fd_))] {});
}

void HeldFile::close() {
  // Closing is not enough: a child that is between fork and exec shares the open file.
  if (isLocked_ && fd_) flock(fd_.get(), LOCK_UN);
  fd_.reset();
}

Result<OpenedLog> openLog(const std::string& path) {
  const Result<fs::Opened> found = fs::withStatus(fs::openPath(path), path);
  if (!found) return found.failure();
  if (!S_ISREG(found->status.st_mode)) {
    return Failure{S_ISDIR(found->status.st_mode) ? EISDIR : EINVAL, "open", path,
                   "it is not a regular file"};
  }
  Result<Fd> readable = fs::reopen(found->fd, O_RDONLY | O_NONBLOCK, path);
  if (!readable) return readable.failure();
  fs::Statx status{};
  const bool hasBirth = status.read(found->fd.get(), "", AT_EMPTY_PATH, fs::Statx::kBirthTime) &&
                        (status.mask & fs::Statx::kBirthTime);
  return OpenedLog{std::make_shared<HeldFile>(std::move(*readable)),
                   fs::describe(*found).seen.identity, static_cast<double>(found->status.st_ino),
                   hasBirth ? millisecondsOf(status.birth.seconds, status.birth.nanoseconds) : 0};
}

Result<HeldFilePtr> lockFile(const std::string& path) {
  const Result<fs::Entry> entry = fs::openParent(path);
  if (!entry) return entry.failure();
  Fd fd(openat(entry->directory.get(), entry->name.c_str(),
               O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600));
  if (!fd) return lastFailure("open", path);
  for (int tries = 0; tries < kLockTries && !isCancelled(); ++tries) {
    // Where a filesystem has no locks, we go without.
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
      return std::make_shared<HeldFile>(std::move(fd), true);
    }
    usleep(kLockPauseUs);
  }
  return Failure{EBUSY, "flock", path, "another tail is using the checkpoint"};
}

Reads readLogs(const std::vector<ReadRequest>& requests, size_t headLength) {
  size_t capacity = 0;
  for (const ReadRequest& request : requests) capacity += request.length + headLength;
  Reads reads;
  reads.bytes.reset(new char[capacity]);
  for (const ReadRequest& request : requests) {
    const ReadStatus status = readLog(request, headLength, reads.bytes.get() + reads.length);
    reads.length += static_cast<size_t>(status.length + status.headLength);
    reads.statuses.push_back(status);
  }
  return reads;
}

Result<std::vector<Name>> listWithInodes(const std::string& path) {
  const Result<Fd> found = fs::openPath(path);
  if (!found) return found.failure();
  Fd fd(openat(found->get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const auto close = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(fd ? fdopendir(fd.get()) : nullptr, close);
  if (!stream) return lastFailure("opendir", path);
  fd.release();
  std::vector<Name> names;
  errno = 0;
  while (const dirent* entry = readdir(stream.get())) {
    if (entry->d_type != DT_REG && entry->d_type != DT_UNKNOWN) continue;
    names.push_back({entry->d_name, static_cast<double>(entry->d_ino)});
    errno = 0;
  }
  if (errno != 0) return lastFailure("readdir", path);
  return names;
}

}  // namespace hoststate::tail
