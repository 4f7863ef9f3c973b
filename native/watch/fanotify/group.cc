#include "watch/fanotify/group.h"

#include <sys/statfs.h>

#include <cstring>

#include "base/fanotify.h"
#include "base/syscalls.h"

namespace hoststate::watch::fanotify {
namespace {

using Kind = Hint::Kind;

// The oldest headers that we build with lack these. Names in events need Linux 5.9.
constexpr unsigned kReportHandlesAndNames = 0x200 | 0x400 | 0x800;
constexpr unsigned kMarkFilesystem = 0x100;
constexpr uint64_t kAttrib = 0x4, kMovedFrom = 0x40, kMovedTo = 0x80, kCreate = 0x100,
                   kDelete = 0x200;
constexpr uint8_t kInodeRecord = 1, kNameRecord = 2;

// The kernel merges events and loses their order. This one takes a file for closed in the end.
constexpr std::pair<uint64_t, Kind> kKinds[] = {{kMovedFrom | kDelete, Kind::kLeft},
                                                {kMovedTo | kCreate, Kind::kCame},
                                                {kAttrib, Kind::kTouched},
                                                {FAN_MODIFY, Kind::kWritten},
                                                {FAN_CLOSE_WRITE, Kind::kClosed}};
constexpr uint64_t kMask =
    kMovedFrom | kDelete | kMovedTo | kCreate | kAttrib | FAN_MODIFY | FAN_CLOSE_WRITE | FAN_ONDIR;

constexpr size_t kChunkBytes = 32 << 10;
// More than the kernel's queue holds, and still an end for a writer that is faster than we are.
constexpr int kMostChunks = 256;
constexpr size_t kMostAuthors = 32768;
constexpr size_t kIdBytes = 8;

struct Handle {
  uint32_t length;
  int32_t type;
  char bytes[128];
};

// What follows an event's metadata, up to the bytes of the handle.
struct RecordHead {
  uint8_t type, padding;
  uint16_t length;
  char filesystem[kIdBytes];
  uint32_t handleLength;
  int32_t handleType;
};

std::string keyOf(const void* filesystem, int32_t type, std::string_view handle) {
  std::string key(static_cast<const char*>(filesystem), kIdBytes);
  return key.append(reinterpret_cast<const char*>(&type), sizeof type).append(handle);
}

// vfat and FUSE give an inode another handle once it has left the cache.
bool keepsHandles(const struct statfs& filesystem) {
  const auto type = static_cast<uint32_t>(filesystem.f_type);
  return type != 0x4d44 && type != 0x2011bab0 && type != 0x65735546;
}

int markFilesystem(const Fd& group, const Fd& inode, bool isDirectory) {
  const std::string path = isDirectory ? "." : inode.procPath();
  const int directory = isDirectory ? inode.get() : AT_FDCWD;
  return fanotify_mark(group.get(), FAN_MARK_ADD | kMarkFilesystem, kMask, directory,
                       path.c_str()) == 0
             ? 0
             : errno;
}

}  // namespace

Result<std::shared_ptr<Group>> Group::open() {
  if (!isAllowed(Syscall::kNameToHandleAt)) return lastFailure("name_to_handle_at");
  Result<Fd> fd = openFanotify(kReportHandlesAndNames);
  if (!fd) return fd.failure();
  return std::make_shared<Group>(std::move(*fd));
}

int Group::watch(const Fd& inode, bool isDirectory, bool mayMark) {
  struct statfs filesystem;
  if (fstatfs(inode.get(), &filesystem) != 0) return -errno;
  if (!keepsHandles(filesystem)) return -EOPNOTSUPP;
  const std::string id(reinterpret_cast<const char*>(&filesystem.f_fsid), kIdBytes);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Fd> group = fd_;
  const auto known = filesystems_.find(id);
  if (!group || (known == filesystems_.end() && !mayMark)) return -ECANCELED;
  if (known != filesystems_.end() && known->second != 0) return -known->second;
  lock.unlock();

  // Each time, since an unmount ends a mark and says nothing.
  int code = markFilesystem(*group, inode, isDirectory);
  const bool isOfFilesystem = code == 0 || code == EPERM;
  Handle handle{sizeof handle.bytes, 0, {}};
  int mount;
  if (code == 0 &&
      callKernel(Syscall::kNameToHandleAt, inode.get(), "", &handle, &mount, AT_EMPTY_PATH) != 0)
    code = errno;
  lock.lock();
  if (isOfFilesystem) filesystems_[id] = code == EPERM ? EPERM : 0;
  return code != 0 ? -code : add(keyOf(id.data(), handle.type, {handle.bytes, handle.length}));
}

int Group::add(Key key) {
  const auto [slot, isNew] = watches_.try_emplace(std::move(key));
  if (!isNew) return slot->second;
  do {
    slot->second = nextWatch_;
    nextWatch_ = nextWatch_ == kLeastWatch ? INT32_MAX : nextWatch_ - 1;
  } while (!keys_.try_emplace(slot->second, &slot->first).second);
  for (Authors* authors : {&earlierAuthors_, &authors_}) {
    const auto names = authors->extract(slot->first);
    if (!names) continue;
    for (const auto& [name, pid] : names.mapped())
      pending_.push_back({Kind::kTouched, slot->second, name, pid});
  }
  return slot->second;
}

void Group::release(int watch) {
  std::lock_guard lock(mutex_);
  const auto key = keys_.extract(watch);
  if (!key) return;
  watches_.erase(watches_.find(*key.mapped()));
  // As inotify does: a running scan may have been given this watch just now.
  pending_.push_back({Kind::kEnded, watch, {}});
}

void Group::close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Fd> last = std::move(fd_);
  lock.unlock();
}

void Group::read(std::vector<Hint>& hints) {
  std::lock_guard lock(mutex_);
  for (Hint& hint : std::exchange(pending_, {})) hints.push_back(std::move(hint));
  char chunk[kChunkBytes];
  ssize_t bytes;
  for (int i = 0; fd_ && i < kMostChunks && (bytes = ::read(number_, chunk, sizeof chunk)) > 0;
       ++i) {
    for (uint32_t offset = 0, length; offset < static_cast<size_t>(bytes); offset += length) {
      std::memcpy(&length, chunk + offset, sizeof length);
      readEvent({chunk + offset, length}, hints);
    }
  }
}

void Group::readEvent(std::string_view event, std::vector<Hint>& hints) {
  fanotify_event_metadata metadata;
  std::memcpy(&metadata, event.data(), sizeof metadata);
  if (metadata.mask & FAN_Q_OVERFLOW) {
    authors_ = earlierAuthors_ = {};
    return hints.push_back({Kind::kLost, -1, {}});
  }
  RecordHead head;
  for (event.remove_prefix(metadata.metadata_len); event.size() >= sizeof head;
       event.remove_prefix(head.length)) {
    std::memcpy(&head, event.data(), sizeof head);
    if (head.type != kNameRecord && head.type != kInodeRecord) continue;
    const Key key =
        keyOf(head.filesystem, head.handleType, event.substr(sizeof head, head.handleLength));
    std::string name = head.type == kNameRecord ? &event[sizeof head + head.handleLength] : "";
    if (name == ".") name.clear();
    const auto watch = watches_.find(key);
    if (watch == watches_.end()) {
      // A directory's chmod is not told to its parent, and a scan may have its stats already.
      const bool isOfDirectory = head.type == kNameRecord && (metadata.mask & kAttrib);
      if (!name.empty() || isOfDirectory) noteAuthor(key, std::move(name), metadata.pid);
      continue;
    }
    for (const auto& [mask, kind] : kKinds) {
      if (metadata.mask & mask) hints.push_back({kind, watch->second, name, metadata.pid});
    }
  }
}

void Group::noteAuthor(const Key& directory, std::string name, int pid) {
  if (authorCount_ == kMostAuthors) {
    earlierAuthors_ = std::exchange(authors_, {});
    authorCount_ = 0;
  }
  authorCount_ += authors_[directory].insert_or_assign(std::move(name), pid).second;
}

}  // namespace hoststate::watch::fanotify
