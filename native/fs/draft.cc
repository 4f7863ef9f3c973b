#include "fs/draft.h"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <utility>

#include "base/credentials.h"

namespace hoststate::fs {
namespace {

// Leaves room for our suffixes within NAME_MAX.
std::string siblingName(const std::string& name, const std::string& suffix) {
  return "." + name.substr(0, 180) + ".hoststate-" + suffix;
}

std::string siblingName(const Entry& entry, const std::string& suffix) {
  return siblingName(entry.name, suffix);
}

std::string siblingPath(const std::string& path, const std::string& suffix) {
  const size_t start = path.rfind('/') + 1;
  return path.substr(0, start) + siblingName(path.substr(start), suffix);
}

// A directory of that name is somebody else's.
bool hasDraft(int directory, const std::string& name) {
  struct stat status;
  return fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         !S_ISDIR(status.st_mode);
}

std::string uniqueSuffix() {
  static std::atomic<uint64_t> counter;
  const auto tick = std::chrono::steady_clock::now().time_since_epoch().count();
  return std::to_string(getpid()) + "-" + std::to_string(tick) + "-" + std::to_string(++counter);
}

}  // namespace

DraftName::DraftName(const Entry& entry) : entry_(entry), name_(siblingName(entry, "new")) {
  tryLock();
  // A filesystem may have no locks, and in a shared directory a stranger may hold either name.
  if (!lock_ || (unlinkat(entry.directory.get(), name_.c_str(), 0) < 0 && errno != ENOENT)) {
    name_ = siblingName(entry, uniqueSuffix());
  }
}

DraftName::~DraftName() {
  const int directory = entry_.directory.get();
  if (!name_.empty()) unlinkat(directory, name_.c_str(), 0);
  if (!lock_) return;
  // No caller hears of a failure here, and a shortage may have passed by a second try.
  const std::string lock = siblingName(entry_, "lock");
  if (unlinkat(directory, lock.c_str(), 0) < 0 && errno != ENOENT)
    unlinkat(directory, lock.c_str(), 0);
}

// The lock is a file of its own, because anyone who can read a file can hold a lock on it.
// Its holder unlinks it, so a lock counts only if the name still leads to it.
void DraftName::tryLock() {
  const int directory = entry_.directory.get();
  const std::string name = siblingName(entry_, "lock");
  Fd lock(openat(directory, name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                 0600));
  if (!lock) return;
  const bool isLocked = flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
  // A stat that failed would leave the lock behind, so it is tried twice.
  const auto isCurrent = [&] { return isNamed(lock, entry_.directory, name); };
  if (!isLocked && errno != EWOULDBLOCK) {
    unlinkat(directory, name.c_str(), 0);
  } else if (isLocked && (isCurrent() || isCurrent())) {
    lock_ = std::move(lock);
  } else {
    struct stat held;
    isContended_ = fstat(lock.get(), &held) < 0 || held.st_uid == fileOwner().uid;
  }
}

Status DraftName::discard(const std::string& path) {
  if (unlinkat(entry_.directory.get(), name_.c_str(), 0) < 0 && errno != ENOENT) {
    return lastFailure("unlink", path.substr(0, path.rfind('/') + 1) + name_);
  }
  name_.clear();
  return Done{};
}

std::string DraftName::preserve() {
  const int directory = entry_.directory.get();
  const std::string name = std::exchange(name_, {});
  const std::string kept = siblingName(entry_, "kept-" + uniqueSuffix());
  return renameat(directory, name.c_str(), directory, kept.c_str()) == 0 ? kept : name;
}

bool isUntouched(const Entry& entry) {
  const auto lacks = [&](const char* suffix) {
    const std::string name = siblingName(entry, suffix);
    struct stat status;
    return fstatat(entry.directory.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 &&
           errno == ENOENT;
  };
  return lacks("lock") && lacks("new");
}

bool hasLeftover(const std::string& path) {
  const std::string lockPath = siblingPath(path, "lock");
  struct stat status;
  if (lstat(lockPath.c_str(), &status) < 0) return hasDraft(AT_FDCWD, siblingPath(path, "new"));
  if (status.st_uid != fileOwner().uid || !S_ISREG(status.st_mode)) return false;
  const Result<Fd> found = openPath(lockPath);
  const Result<Fd> lock = found ? reopen(*found, O_RDONLY | O_NONBLOCK, path) : found.failure();
  return lock && flock(lock->get(), LOCK_SH | LOCK_NB) == 0 && flock(lock->get(), LOCK_UN) == 0;
}

Result<bool> removeLeftover(const std::string& path) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return entry.failure();
  if (!hasLeftover(path)) return false;
  const std::string draft = siblingName(*entry, "new");
  const bool hadDraft = hasDraft(entry->directory.get(), draft);
  // Taking the name clears it, unless that fails.
  const DraftName name(*entry);
  if (name.isContended()) return false;
  if (name.get() != draft && hadDraft && unlinkat(entry->directory.get(), draft.c_str(), 0) < 0 &&
      errno != ENOENT) {
    return lastFailure("unlink", siblingPath(path, "new"));
  }
  return hadDraft;
}

}  // namespace hoststate::fs
