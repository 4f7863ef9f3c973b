#include "fs/writers.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <cmath>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include "base/credentials.h"
#include "fs/contents.h"
#include "fs/listing.h"

namespace hoststate::fs {
namespace {

constexpr double kQuietSeconds = 0.2;
// A search of /proc costs as much as the host is large, so a file at rest is spared it.
constexpr double kRecentSeconds = 600;
// Two ticks of the slowest kernel clock.
constexpr double kTickSeconds = 0.02;

// Without CAP_LEASE, as in Docker, only a file's owner may set a lease. Root can be that owner for
// one call on this thread.
bool setLease(const Fd& readable, int type) {
  if (fcntl(readable.get(), F_SETLEASE, type) == 0) return true;
  struct stat status;
  if (errno != EACCES || geteuid() != 0 || fstat(readable.get(), &status) < 0) return false;
  const FileOwner own = fileOwner();
  const bool isOwner = static_cast<bool>(setFileOwner({status.st_uid, own.gid}));
  const bool isSet = isOwner && fcntl(readable.get(), F_SETLEASE, type) == 0;
  const int code = isOwner ? errno : EACCES;
  if (isOwner) (void)setFileOwner(own);
  errno = code;
  return isSet;
}

// NFS and SMB also answer EAGAIN when the server has not delegated the file to this client.
bool needsDelegation(const Fd& fd) {
  struct statfs filesystem;
  if (fstatfs(fd.get(), &filesystem) < 0) return false;
  const auto type = static_cast<uint32_t>(filesystem.f_type);
  return type == 0x6969 || type == 0xFF534D42 || type == 0xFE534D42;
}

// False if a writer is in the way, and nothing where there are no leases.
std::optional<bool> takeLease(const Fd& readable) {
  // A writer's open sends SIGIO to the fd's owner, by default the process, which it would kill.
  // This thread blocks every signal for as long as it lives.
  thread_local const f_owner_ex owner{F_OWNER_TID, static_cast<pid_t>(syscall(SYS_gettid))};
  if (fcntl(readable.get(), F_SETOWN_EX, &owner) < 0) return {};
  if (setLease(readable, F_RDLCK)) return true;
  if (errno == EAGAIN && !needsDelegation(readable)) return false;
  return {};
}

double secondsSince(const timespec& then) {
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return static_cast<double>(now.tv_sec) - then.tv_sec + (now.tv_nsec - then.tv_nsec) / 1e9;
}

using FilesByName = WriterSearch::FilesByName;

std::string nameOf(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

// The link's own mode is that of the open. gVisor gives every link 0777, and only fdinfo tells.
bool isOpenForWriting(int fds, const char* number) {
  struct stat link;
  if (fstatat(fds, number, &link, AT_SYMLINK_NOFOLLOW) < 0) return false;
  if (!(link.st_mode & S_IWOTH)) return link.st_mode & S_IWUSR;
  const std::optional<std::string> info = readKernelFile(fds, std::string("../fdinfo/") + number);
  const size_t at = info ? info->find("flags:") : std::string::npos;
  if (at == std::string::npos) return true;
  return (std::strtol(info->c_str() + at + 6, nullptr, 8) & O_ACCMODE) != O_RDONLY;
}

// Only a file of the same name is asked for its inode: any other may lie on a dead mount.
const WriterSearch::File* writtenThrough(int fds, const char* number, const FilesByName& files) {
  char buffer[PATH_MAX];
  const ssize_t length = readlinkat(fds, number, buffer, sizeof buffer);
  if (length <= 0) return nullptr;
  const auto [first, last] = files.equal_range(nameOf(std::string_view(buffer, length)));
  struct stat target;
  if (first == last || !isOpenForWriting(fds, number) || fstatat(fds, number, &target, 0) < 0) {
    return nullptr;
  }
  for (auto at = first; at != last; ++at) {
    if (isSameInode(target, at->second.status)) return &at->second;
  }
  return nullptr;
}

std::vector<Writer> writersOf(const FilesByName& files) {
  std::vector<Writer> writers;
  Result<Listing> proc = Listing::open(AT_FDCWD, ownPath("/proc").c_str(), "/proc");
  for (const char* name; proc && (name = proc->next());) {
    const int pid = std::atoi(name);
    if (pid <= 0) continue;
    const std::string process = name;
    Result<Listing> fds = Listing::open(proc->fd(), (process + "/fd").c_str(), process);
    for (const char* number; fds && (number = fds->next());) {
      const WriterSearch::File* file = writtenThrough(fds->fd(), number, files);
      if (!file) continue;
      const Fd comm(openat(proc->fd(), (process + "/comm").c_str(), O_RDONLY | O_CLOEXEC));
      char command[64];
      const ssize_t length = comm ? read(comm.get(), command, sizeof command) : 0;
      writers.push_back({pid, std::string(command, length > 0 ? length - 1 : 0), file->path});
      break;
    }
  }
  return writers;
}

// Without a lease: fails for a file that was written a moment ago, and notes one written lately.
Status judgeByTime(const struct stat& status, const std::string& path, FilesByName& recent) {
  const double age = std::fabs(secondsSince(status.st_mtim));
  if (age < kQuietSeconds) return beingWritten(path);
  if (age < kRecentSeconds) recent.insert({nameOf(path), {status, path}});
  return Done{};
}

Status requireNotOpen(const FilesByName& files) {
  const std::vector<Writer> writers = files.empty() ? std::vector<Writer>() : writersOf(files);
  return writers.empty() ? Status(Done{}) : beingWritten(writers[0].path);
}

}  // namespace

ReadLease::ReadLease(const Opened& file, const std::string& path)
    : file_(file), path_(path), readable_(reopen(file.fd, O_RDONLY, path)) {
  if (!readable_) return;
  if (const std::optional<bool> isHeld = takeLease(*readable_))
    state_ = *isHeld ? State::kHeld : State::kRefused;
}

std::optional<bool> hasWriter(const Fd& readable) {
  const std::optional<bool> isHeld = takeLease(readable);
  if (!isHeld) return {};
  if (*isHeld) setLease(readable, F_UNLCK);
  return !*isHeld;
}

Status ReadLease::requireNoWriter() const {
  if (state_ == State::kHeld || state_ == State::kUnlocked) return Done{};
  if (state_ == State::kRefused) return beingWritten(path_);
  FilesByName recent;
  if (Status quiet = judgeByTime(file_.status, path_, recent); !quiet) return quiet;
  return requireNotOpen(recent);
}

bool ReadLease::isUndisturbed() const {
  const struct stat& then = file_.status;
  struct stat now;
  return fstat(file_.fd.get(), &now) == 0 && now.st_size == then.st_size &&
         now.st_mtim.tv_sec == then.st_mtim.tv_sec && now.st_mtim.tv_nsec == then.st_mtim.tv_nsec &&
         now.st_mode == then.st_mode && now.st_uid == then.st_uid && now.st_gid == then.st_gid &&
         (state_ != State::kHeld || fcntl(readable_->get(), F_GETLEASE) == F_RDLCK);
}

void ReadLease::unlock() {
  // Closing is not enough: a child that is between fork and exec shares the open file.
  if (state_ != State::kHeld) return;
  setLease(*readable_, F_UNLCK);
  state_ = State::kUnlocked;
}

void ReadLease::release() {
  unlock();
  if (readable_) readable_->reset();
}

bool wasJustChanged(const struct stat& file) {
  return std::fabs(secondsSince(file.st_ctim)) < kTickSeconds;
}

WriterSearch::WriterSearch(const Fd& top) : hasLeases_(!needsDelegation(top)) {}

Status WriterSearch::add(const Fd& directory, const char* name, const std::string& path) {
  if (hasLeases_) {
    const Fd file(
        openat(directory.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    // Another's write lease is in the way.
    if (!file && errno == EWOULDBLOCK) return beingWritten(path);
    if (!file && errno != EACCES && errno != ENOENT) return lastFailure("open", path);
    if (const std::optional<bool> found = file ? hasWriter(file) : std::nullopt) {
      return *found ? beingWritten(path) : Status(Done{});
    }
  }
  struct stat status;
  if (fstatat(directory.get(), name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
    return errno == ENOENT ? Status(Done{}) : lastFailure("stat", path);
  }
  const std::lock_guard lock(mutex_);
  return judgeByTime(status, path, recent_);
}

Status WriterSearch::finish() const { return requireNotOpen(recent_); }

Result<std::vector<Writer>> findWriters(const std::string& path) {
  const Result<Opened> file = withStatus(openPath(path), path);
  if (!file) return file.failure();
  return writersOf({{nameOf(path), {file->status, path}}});
}

}  // namespace hoststate::fs
