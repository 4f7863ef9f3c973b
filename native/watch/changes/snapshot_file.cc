#include "watch/changes/snapshot_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "fs/contents.h"
#include "fs/walk.h"
#include "watch/scan/locate.h"

namespace hoststate::watch {
namespace {

constexpr size_t kLeastBytesToCompact = 64 << 10;
// A process that was killed a moment ago may still hold the lock.
constexpr int kLockTries = 200;
constexpr int kLockPauseUs = 10'000;

Status writeAt(const Fd& file, std::string_view bytes, size_t offset, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0) return lastFailure("write", path);
    bytes.remove_prefix(count);
    offset += count;
  }
  if (fdatasync(file.get()) != 0) return lastFailure("fdatasync", path);
  return Done{};
}

// Where a filesystem has no locks, we go without.
bool lock(const Fd& file) {
  return flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

}  // namespace

Status SnapshotFile::open(bool isForWriting) {
  isForWriting_ = isForWriting;
  name_ = path_.substr(path_.rfind('/') + 1);
  Route route;
  Result<Located> parent = locate(std::string(parentPath(path_)), {trustedLinkOwners_}, route);
  if (!parent)
    return !isForWriting && parent.failure().code == ENOENT ? Status(Done{}) : parent.failure();
  directory_ = std::move(parent->inode);

  const int flags =
      (isForWriting ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  for (int tries = 0; tries < kLockTries; ++tries) {
    struct stat named;
    const bool exists = fstatat(directory_.get(), name_.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists && errno != ENOENT) return lastFailure("stat", path_);
    if (!exists && !isForWriting) return Done{};
    if (exists && !S_ISREG(named.st_mode)) {
      return Failure{S_ISDIR(named.st_mode) ? EISDIR : EINVAL, "open", path_,
                     "it is not a regular file"};
    }
    Fd file(openat(directory_.get(), name_.c_str(), flags | (exists ? 0 : O_CREAT | O_EXCL), 0600));
    if (!file && errno != (exists ? ENOENT : EEXIST)) return lastFailure("open", path_);
    // Whoever had the lock may have put another file in its place.
    if (file && (!isForWriting || (lock(file) && fs::isNamed(file, directory_, name_)))) {
      file_ = std::move(file);
      isNew_ = !exists;
      return Done{};
    }
    usleep(kLockPauseUs);
  }
  return Failure{EBUSY, "flock", path_, "another watcher is using it"};
}

Result<std::string> SnapshotFile::read() {
  if (lseek(file_.get(), 0, SEEK_SET) < 0) return lastFailure("lseek", path_);
  return fs::readAll(file_, SIZE_MAX, path_);
}

Result<Snapshot> SnapshotFile::load(const RootMounts& roots) {
  Snapshot snapshot;
  if (file_ && !isNew_) {
    const Result<std::string> bytes = read();
    if (!bytes) return bytes.failure();
    snapshot = decodeSnapshot(*bytes, true);
    written_ = bytes->size();
    // The path may have been mistyped, so what was never a snapshot keeps a name.
    if (isForWriting_ && !mayBeSnapshot(*bytes)) {
      const std::string kept = name_ + ".kept-" + std::to_string(time(nullptr));
      linkat(directory_.get(), name_.c_str(), directory_.get(), kept.c_str(), 0);
    }
  }
  const auto isSameRoot = [](const auto& a, const auto& b) { return a.first == b.first; };
  if (snapshot.state == SnapshotState::kLoaded &&
      !std::equal(roots.begin(), roots.end(), snapshot.roots.begin(), snapshot.roots.end(),
                  isSameRoot)) {
    snapshot = Snapshot();
    snapshot.state = SnapshotState::kOtherRoots;
  }
  treeEnd_ = snapshot.treeEnd;
  committed_ = snapshot.committed;
  if (snapshot.state != SnapshotState::kLoaded) snapshot.roots = roots;
  // Records that were not committed are flags in the tree by now, and later ones build on those.
  if (isForWriting_ && (snapshot.state != SnapshotState::kLoaded || committed_ != written_ ||
                        snapshot.isOldVersion)) {
    replaceWith(encodeSnapshot(snapshot.roots, *snapshot.top));
  }
  return snapshot;
}

void SnapshotFile::replaceWith(std::string bytes) {
  treeEnd_ = committed_ = bytes.size();
  unwritten_ = std::move(bytes);
  written_ = 0;
}

void SnapshotFile::append(const std::string& record, uint32_t batch) {
  unwritten_ += record;
  ends_.emplace_back(batch, written_ + unwritten_.size());
}

Status SnapshotFile::flush() {
  if (unwritten_.empty()) return Done{};
  const Status done =
      written_ == 0 ? rewrite(unwritten_) : writeAt(file_, unwritten_, written_, path_);
  if (done) written_ += std::exchange(unwritten_, {}).size();
  return done;
}

Status SnapshotFile::rewrite(const std::string& bytes) {
  const std::string draft = name_ + kDraftSuffix;
  unlinkat(directory_.get(), draft.c_str(), 0);
  Fd file(openat(directory_.get(), draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return lastFailure("open", path_);
  lock(file);
  Status done = writeAt(file, bytes, 0, path_);
  if (done && renameat(directory_.get(), draft.c_str(), directory_.get(), name_.c_str()) != 0) {
    done = lastFailure("rename", path_);
  }
  if (!done) {
    unlinkat(directory_.get(), draft.c_str(), 0);
    return done;
  }
  file_ = std::move(file);
  isNew_ = false;
  // Without read permission it can't be synced, and an older snapshot only repeats changes.
  const Fd readable(openat(directory_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (readable) fsync(readable.get());
  return Done{};
}

Status SnapshotFile::commit(uint32_t batch) {
  if (Status flushed = flush(); !flushed) return flushed;
  // Someone has removed it, and what we hold open would end with us.
  if (struct stat own; file_ && fstat(file_.get(), &own) == 0 && own.st_nlink == 0) {
    const Result<std::string> bytes = read();
    if (!bytes) return bytes.failure();
    if (Status done = rewrite(*bytes); !done) return done;
  }
  const auto later = std::find_if(ends_.begin(), ends_.end(),
                                  [batch](const auto& end) { return end.first > batch; });
  if (later == ends_.begin()) return Done{};
  const size_t end = std::prev(later)->second;
  // The header lies in one sector, so a power cut leaves the old one or the new.
  if (Status done = writeAt(file_, encodeHeader(end), 0, path_); !done) return done;
  committed_ = end;
  ends_.erase(ends_.begin(), later);
  return Done{};
}

Status SnapshotFile::compactIfDue() {
  if (!unwritten_.empty() || committed_ - treeEnd_ < std::max(treeEnd_, kLeastBytesToCompact))
    return Done{};
  const Result<std::string> before = read();
  if (!before) return before.failure();
  const Snapshot snapshot = decodeSnapshot(*before, false);
  if (snapshot.state != SnapshotState::kLoaded || snapshot.committed != committed_) {
    return Failure{EIO, "read", path_, "it was changed or damaged while in use"};
  }
  std::string bytes = encodeSnapshot(snapshot.roots, *snapshot.top);
  const size_t treeEnd = bytes.size();
  bytes.append(*before, committed_);
  if (Status done = rewrite(bytes); !done) return done;
  for (auto& [batch, end] : ends_) end = end - committed_ + treeEnd;
  treeEnd_ = committed_ = treeEnd;
  written_ = bytes.size();
  return Done{};
}

void SnapshotFile::close() {
  if (isNew_) unlinkat(directory_.get(), name_.c_str(), 0);
  // Closing is not enough: a child that is between fork and exec shares the open file.
  if (file_ && isForWriting_) flock(file_.get(), LOCK_UN);
  file_.reset();
  directory_.reset();
}

}  // namespace hoststate::watch
