#include "fs/replace.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <cstdio>

#include "base/pool.h"
#include "base/syscalls.h"
#include "fs/contents.h"
#include "fs/draft.h"
#include "fs/inherit.h"
#include "fs/label.h"
#include "fs/writers.h"

namespace hoststate::fs {
namespace {

// renameat2(2) is spelled out, since the oldest C libraries we run on lack it.
constexpr unsigned kNoReplace = 1, kExchange = 2;

bool renameIn(const Fd& directory, const std::string& from, const std::string& to, unsigned flags) {
  const int fd = directory.get();
  if (flags == 0) return renameat(fd, from.c_str(), fd, to.c_str()) == 0;
  return callKernel(Syscall::kRenameat2, fd, from.c_str(), fd, to.c_str(), flags) == 0;
}

bool lacksRenameFlag() { return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP; }

// Fails with EEXIST if `to` is taken. `from` may stay, as a second name.
bool renameToNew(const Fd& directory, const std::string& from, const std::string& to) {
  if (renameIn(directory, from, to, kNoReplace)) return true;
  if (!lacksRenameFlag()) return false;
  // NFS has no such flag, but its link(2) is as exclusive.
  if (linkat(directory.get(), from.c_str(), directory.get(), to.c_str(), 0) == 0) return true;
  if (errno == EEXIST) return false;
  // With no hard links either, the name is claimed by an empty file first.
  if (!Fd(openat(directory.get(), to.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
    return false;
  }
  return renameIn(directory, from, to, 0);
}

Result<Opened> openIn(const Fd& directory, const std::string& name, const std::string& path) {
  Fd fd(openat(directory.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!fd) return lastFailure("open", path);
  return withStatus(std::move(fd), path);
}

void syncDirectory(const Fd& directory) {
  const Fd readable(openat(directory.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (readable) fsync(readable.get());
}

Failure contended(const std::string& path) {
  return changedMeanwhile("flock", path, "another hoststate is changing it");
}

Failure collided(DraftName& name, const std::string& path) {
  return Failure{EAGAIN, "rename", path,
                 "others changed it twice at that very moment; one of their versions is kept "
                 "beside it as " +
                     name.preserve()};
}

Status requireUnwritten(const Opened& file, const ReadLease& lease, const Seen& seen,
                        const char* syscall, const std::string& path) {
  // A file that we may not read can still be replaced. Anything else is no reason to go unguarded.
  if (!lease.readable() && lease.readable().failure().code != EACCES) {
    return lease.readable().failure();
  }
  if (Status quiet = lease.requireNoWriter(); !quiet) return quiet;
  return requireSeen(file, seen, syscall, path);
}

Status requireBytes(const Result<Fd>& readable, const std::string& expected,
                    const std::string& path) {
  if (!readable) return readable.failure();
  const Result<std::string> bytes = readAll(*readable, expected.size(), path);
  if (!bytes && bytes.failure().code != EFBIG) return bytes.failure();
  if (!bytes || *bytes != expected) return changedMeanwhile("rename", path);
  return Done{};
}

Status writeContents(const Fd& file, const Replacement& replacement, const std::string& path) {
  // Where this fails, the caller's run record is all that remembers.
  if (replacement.isSecret) fsetxattr(file.get(), kSecretAttribute, "1", 1, 0);
  if (replacement.copyOf) return copyFile(*replacement.copyOf, file, path);
  return writeAll(file, replacement.bytes, path);
}

// A filesystem that stores no modes, such as vfat, shows every file as its mount options say.
Status requirePrivacy(const Fd& draft, int mode, const std::string& path) {
  const mode_t denied = mode < 0 ? 0 : ~mode & (S_IRGRP | S_IROTH);
  const auto isExposed = [&] {
    struct stat status;
    return fstat(draft.get(), &status) == 0 && (status.st_mode & denied) != 0;
  };
  if (denied == 0 || !isExposed() || (fchmod(draft.get(), 0600) == 0 && !isExposed()))
    return Done{};
  return Failure{EPERM, "chmod", path,
                 "its filesystem does not take that mode, so others could read the contents"};
}

// The draft is closed when this returns, so that nobody takes us for a writer of the new file.
// It is given only with `old`, for the exchange.
Result<Opened> writeDraft(const Fd& directory, const std::string& name,
                          const Replacement& replacement, const Opened* old,
                          const std::string& path) {
  Attributes attributes = replacement.attributes;
  const auto create = [&] {
    return openat(
        directory.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
        old || attributes.mode >= 0 ? 0600 : modeOfCopy(replacement.source, attributes, directory));
  };
  // A replacement gets the old file's label below.
  const Fd file(old ? create() : createLabelled(directory, path, S_IFREG, create));
  if (!file) return lastFailureIn(directory, "open", path);
  // Checkpoints and records, which replace whatever is there, may lie on such a filesystem.
  if (replacement.isNew || !replacement.seen.identity.empty()) {
    if (Status hidden = requirePrivacy(file, attributes.mode, path); !hidden)
      return hidden.failure();
  }
  if (old) {
    if (Status copied = copyFlags(old->fd, file, path); !copied) return copied.failure();
  }
  if (Status written = writeContents(file, replacement, path); !written) return written.failure();
  if (old) {
    struct stat fresh;
    if (fstat(file.get(), &fresh) < 0) return lastFailure("stat", path);
    const struct stat& kept = old->status;
    if (attributes.uid < 0 && kept.st_uid != fresh.st_uid) attributes.uid = kept.st_uid;
    if (attributes.gid < 0 && kept.st_gid != fresh.st_gid) attributes.gid = kept.st_gid;
    attributes.mode = modeAfter(attributes, kept);
    if (Status copied = copyExtendedAttributes(old->fd, file, path); !copied) {
      return copied.failure();
    }
  }
  const Attributes owner{-1, attributes.uid, attributes.gid};
  if (Status set = setAttributes(file, owner, path); !set) return set.failure();
  if (attributes.mode >= 0 && fchmod(file.get(), attributes.mode) < 0) {
    return lastFailure("chmod", path);
  }
  if (fsync(file.get()) < 0) return lastFailure("fsync", path);
  if (isCancelled()) return Failure{ECANCELED, "rename", path};
  return old ? withStatus(reopen(file, O_PATH, path), path) : Opened{};
}

// Gives the entry's name back to the file that an exchange has just taken it from.
Failure undoExchange(const Entry& entry, DraftName& name, const Opened& draft, bool isEdit,
                     const std::string& path) {
  const ReadLease lease(draft, path);
  const auto isOursAt = [&](const std::string& at) {
    return !lease.foundWriter() && lease.isUndisturbed() && isNamed(draft.fd, entry.directory, at);
  };
  if (isOursAt(entry.name) && renameIn(entry.directory, name.get(), entry.name, kExchange)) {
    if (isOursAt(name.get())) return changedMeanwhile("rename", path);
    // What has come out is the later version of the two.
    renameIn(entry.directory, name.get(), entry.name, kExchange);
  }
  // Unless this is an edit, the earlier version was to be overwritten anyway.
  return isEdit ? collided(name, path) : changedMeanwhile("rename", path);
}

// An exchange, unlike a rename, shows afterwards what it displaced, and can be undone.
Status swapIn(const Entry& entry, DraftName& name, const Opened& draft, const Opened& old,
              const Replacement& replacement, const std::string& path, Progress& progress) {
  // The lease should last an instant. It covers the comparison only if times might miss a write.
  const std::optional<std::string>& expected = replacement.expected;
  const bool timesMayMiss = wasJustChanged(old.status);
  if (expected && !timesMayMiss) {
    if (Status same = requireBytes(reopen(old.fd, O_RDONLY, path), *expected, path); !same)
      return same;
  }
  ReadLease lease(old, path);
  if (Status same = requireUnwritten(old, lease, replacement.seen, "rename", path); !same) {
    return same;
  }
  if (expected && timesMayMiss) {
    if (Status same = requireBytes(lease.readable(), *expected, path); !same) return same;
  }
  const auto isOldAt = [&](const std::string& at) {
    return lease.isUndisturbed() && isNamed(old.fd, entry.directory, at);
  };
  if (!isOldAt(entry.name)) return changedMeanwhile("rename", path);
  if (isCancelled()) return Failure{ECANCELED, "rename", path};

  if (!renameIn(entry.directory, name.get(), entry.name, kExchange)) {
    if (!lacksRenameFlag()) return lostSight(lastFailure("rename", path));
    // SMB does not rename over a file that is open.
    lease.release();
    if (!renameIn(entry.directory, name.get(), entry.name, 0)) return lastFailure("rename", path);
    syncDirectory(entry.directory);
    return Done{};
  }
  if (isOldAt(name.get())) {
    syncDirectory(entry.directory);
    // An open that looked the name up before the exchange has had time to meet the lease.
    if (lease.isUndisturbed()) {
      progress = {true, true, true};
      return name.discard(path);
    }
  }
  return undoExchange(entry, name, draft, replacement.expected.has_value(), path);
}

// Moved aside first, it can be told from a file that took its name at the last moment.
Status removeFile(const Entry& entry, const Opened& file, const Seen& seen, const std::string& path,
                  Progress& progress) {
  DraftName name(entry);
  if (name.isContended()) return contended(path);
  std::optional<ReadLease> lease;
  if (S_ISREG(file.status.st_mode)) {
    lease.emplace(file, path);
    if (Status same = requireUnwritten(file, *lease, seen, "unlink", path); !same) return same;
  }
  if (!isNamed(file.fd, entry.directory, entry.name)) return changedMeanwhile("unlink", path);
  if (!renameIn(entry.directory, entry.name, name.get(), 0)) {
    return lostSight(lastFailure("unlink", path));
  }
  if (isNamed(file.fd, entry.directory, name.get()) && (!lease || lease->isUndisturbed())) {
    // NFS and SMB keep a file that is open.
    lease.reset();
    Status discarded = name.discard(path);
    if (discarded) return discarded;
    progress.entries = !renameToNew(entry.directory, name.get(), entry.name);
    return progress.any() ? discarded : Failure{discarded.failure().code, "unlink", path};
  }
  if (!renameToNew(entry.directory, name.get(), entry.name)) return collided(name, path);
  return changedMeanwhile("unlink", path);
}

// A full disk should show before the first byte is overwritten.
Status reserveSpace(const Fd& file, off_t size, const std::string& path) {
  if (size == 0) return Done{};
  // btrfs writes to new blocks, whatever the file has already.
  struct statfs filesystem;
  if (fstatfs(file.get(), &filesystem) == 0 &&
      static_cast<uint32_t>(filesystem.f_type) == 0x9123683E &&
      static_cast<double>(filesystem.f_bavail) * filesystem.f_bsize < size) {
    return Failure{ENOSPC, "fallocate", path};
  }
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) < 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    return lastFailure("fallocate", path);
  }
  return Done{};
}

}  // namespace

Status replaceFile(const std::string& path, const Replacement& replacement, Progress& progress) {
  const bool wasSeen = !replacement.seen.identity.empty();
  const Result<Entry> entry = openParent(path);
  if (!entry) return wasSeen || replacement.isNew ? lostSight(entry.failure()) : entry.failure();
  const Fd& directory = entry->directory;
  const Failure appeared = changedMeanwhile("rename", path, "it appeared after it was looked for");

  const Result<Opened> old = openIn(directory, entry->name, path);
  if (!old && (wasSeen || old.failure().code != ENOENT)) return lostSight(old.failure());
  if (old) {
    if (S_ISLNK(old->status.st_mode)) {
      const Result<Fd> followed = openPath(path);
      return followed ? changedMeanwhile("open", path) : lostSight(followed.failure());
    }
    if (replacement.isNew) return appeared;
    if (Status same = requireSeen(*old, replacement.seen, "rename", path); !same) return same;
    if (S_ISDIR(old->status.st_mode)) return Failure{EISDIR, "rename", path};
    if (!S_ISREG(old->status.st_mode)) return Failure{EINVAL, "rename", path, "not a regular file"};
    if (!isOnSameMount(old->fd, directory)) return Failure{EBUSY, "rename", path};
  }
  if (Status placed = requireMount(directory, replacement.seen.mountId, "rename", path); !placed) {
    return placed;
  }

  DraftName name(*entry);
  if ((wasSeen || replacement.isNew) && name.isContended()) return contended(path);
  const Result<Opened> draft =
      writeDraft(directory, name.get(), replacement, old ? &*old : nullptr, path);
  if (!draft) return draft.failure();
  if (wasSeen) return swapIn(*entry, name, *draft, *old, replacement, path, progress);
  if (!(replacement.isNew ? renameToNew(directory, name.get(), entry->name)
                          : renameIn(directory, name.get(), entry->name, 0))) {
    return errno == EEXIST ? appeared : lastFailure("rename", path);
  }
  syncDirectory(directory);
  return Done{};
}

Status overwriteFile(const std::string& path, const Replacement& replacement, Progress& progress) {
  // A source that changed half way would leave a mixture.
  if (replacement.copyOf) return Failure{EINVAL, "write", path};
  const Result<Opened> old = withStatus(openPath(path), path);
  if (!old) return lostSight(old.failure());
  if (Status same = requireSeen(*old, replacement.seen, "write", path); !same) return same;
  if (!S_ISREG(old->status.st_mode)) return Failure{EINVAL, "write", path, "not a regular file"};
  ReadLease lease(*old, path);
  if (Status same = requireUnwritten(*old, lease, replacement.seen, "write", path); !same) {
    return same;
  }
  // Our own open would wait for the lease.
  lease.release();
  const Result<Fd> file = reopen(old->fd, O_WRONLY, path);
  if (!file) return file.failure();
  if (!lease.isUndisturbed()) return changedMeanwhile("write", path);
  if (isCancelled()) return Failure{ECANCELED, "write", path};

  const off_t size = replacement.bytes.size();
  if (Status reserved = reserveSpace(*file, size, path); !reserved) return reserved;
  // First, so that the new contents never lie open to those who could read the old.
  const Attributes& wanted = replacement.attributes;
  if (Status set = setAttributes(*file, wanted, path, &progress); !set) return set;
  const Status written = writeContents(*file, replacement, path);
  progress.contents = lseek(file->get(), 0, SEEK_CUR) != 0;
  if (!written) return written;
  if (ftruncate(file->get(), size) < 0) return lastFailure("truncate", path);
  progress.contents = true;
  if (!replacement.isSecret) fremovexattr(file->get(), kSecretAttribute);
  // A write may clear the set-id bits.
  if (const int64_t mode = modeAfter(wanted, old->status); mode & 06000) {
    if (Status set = setAttributes(*file, {mode}, path); !set) return set;
  }
  // A file of /proc has nothing to sync.
  if (fsync(file->get()) < 0 && errno != EINVAL) return lastFailure("fsync", path);
  return Done{};
}

Status removeEntry(const std::string& path, bool isDirectory, const Seen& seen,
                   Progress& progress) {
  const char* syscall = isDirectory ? "rmdir" : "unlink";
  const bool wasSeen = !seen.identity.empty();
  const auto failed = [wasSeen](Failure failure) { return wasSeen ? lostSight(failure) : failure; };
  const Result<Entry> entry = openParent(path);
  if (!entry) return failed(entry.failure());
  const Result<Opened> old = openIn(entry->directory, entry->name, path);
  if (!old) return failed(old.failure());
  if (Status same = requireSeen(*old, seen, syscall, path); !same) return same;
  if (isCancelled()) return Failure{ECANCELED, syscall, path};
  if (wasSeen && !S_ISDIR(old->status.st_mode) && !isDirectory) {
    return removeFile(*entry, *old, seen, path, progress);
  }
  if (unlinkat(entry->directory.get(), entry->name.c_str(), isDirectory ? AT_REMOVEDIR : 0) < 0) {
    return failed(lastFailure(syscall, path));
  }
  return Done{};
}

Status makeSymlink(const std::string& path, const std::string& target, const Attributes& owner,
                   const Seen& seen, Progress& progress) {
  const Result<Entry> entry = openParent(path);
  if (!entry) return lostSight(entry.failure());
  const Fd& directory = entry->directory;
  if (Status placed = requireMount(directory, seen.mountId, "symlink", path); !placed)
    return placed;
  const auto create = [&](const std::string& as) {
    return createLabelled(directory, path, S_IFLNK, [&] {
             return symlinkat(target.c_str(), directory.get(), as.c_str());
           }) == 0;
  };
  // A new link that needs no owner is whole at once, and symlink(2) replaces nothing.
  if (seen.identity.empty() && owner.uid < 0 && owner.gid < 0 && isUntouched(*entry)) {
    if (isCancelled()) return Failure{ECANCELED, "symlink", path};
    if (create(entry->name)) return Done{};
    return errno == EEXIST ? changedMeanwhile("symlink", path)
                           : lastFailureIn(directory, "symlink", path);
  }
  DraftName name(*entry);
  if (name.isContended()) return contended(path);
  if (!create(name.get())) return lastFailureIn(directory, "symlink", path);
  const Result<Opened> draft = openIn(directory, name.get(), path);
  if (!draft) return lostSight(draft.failure());
  if (!S_ISLNK(draft->status.st_mode)) return changedMeanwhile("symlink", path);
  if (Status owned = setAttributes(draft->fd, {-1, owner.uid, owner.gid}, path); !owned)
    return owned;
  if (isCancelled()) return Failure{ECANCELED, "symlink", path};
  if (seen.identity.empty()) {
    if (renameToNew(directory, name.get(), entry->name)) return Done{};
    return errno == EEXIST ? changedMeanwhile("symlink", path)
                           : lostSight(lastFailure("rename", path));
  }
  const Result<Opened> old = openIn(directory, entry->name, path);
  if (!old) return lostSight(old.failure());
  if (Status same = requireSeen(*old, seen, "symlink", path); !same) return same;
  std::optional<ReadLease> lease;
  if (S_ISREG(old->status.st_mode)) {
    lease.emplace(*old, path);
    if (Status same = requireUnwritten(*old, *lease, seen, "symlink", path); !same) return same;
  }
  if (!renameIn(directory, name.get(), entry->name, kExchange)) {
    if (!lacksRenameFlag()) return lostSight(lastFailure("rename", path));
    // SMB does not rename over a file that is open.
    lease.reset();
    if (renameIn(directory, name.get(), entry->name, 0)) return Done{};
    return lostSight(lastFailure("rename", path));
  }
  if (isNamed(old->fd, directory, name.get()) && (!lease || lease->isUndisturbed())) {
    progress.contents = true;
    return name.discard(path);
  }
  // Someone's newer entry came out, and goes back.
  const bool isUndone = renameIn(directory, name.get(), entry->name, kExchange) &&
                        isNamed(draft->fd, directory, name.get());
  return isUndone ? changedMeanwhile("symlink", path) : collided(name, path);
}

}  // namespace hoststate::fs
