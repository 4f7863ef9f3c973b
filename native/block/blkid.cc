#include "block/blkid.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "base/library.h"
#include "fs/walk.h"

namespace hoststate::block {
namespace {

constexpr int kPartitionEntryDetails = 1 << 2;
constexpr int kLabelUuidTypeUsage = 1 << 1 | 1 << 3 | 1 << 5 | 1 << 7, kBadChecksums = 1 << 10;
constexpr int kAmbivalent = -2;
// It reaches past the superblock of btrfs, which is the furthest in of the common ones.
constexpr size_t kEndBytes = 68 * 1024;
constexpr size_t kAlignment = 4096;

struct Blkid : Library {
  Blkid() : Library("libblkid.so.1") {}

  void* (*newProbe)() = find<void*()>("blkid_new_probe");
  void (*freeProbe)(void*) = find<void(void*)>("blkid_free_probe");
  int (*setDevice)(void*, int, int64_t,
                   int64_t) = find<int(void*, int, int64_t, int64_t)>("blkid_probe_set_device");
  int (*setSuperblockFlags)(void*,
                            int) = find<int(void*, int)>("blkid_probe_set_superblocks_flags");
  int (*enablePartitions)(void*, int) = find<int(void*, int)>("blkid_probe_enable_partitions");
  int (*setPartitionFlags)(void*, int) = find<int(void*, int)>("blkid_probe_set_partitions_flags");
  int (*safeProbe)(void*) = find<int(void*)>("blkid_do_safeprobe");
  int (*lookUp)(void*, const char*, const char**, size_t*) =
      find<int(void*, const char*, const char**, size_t*)>("blkid_probe_lookup_value");
  void* (*partitions)(void*) = find<void*(void*)>("blkid_probe_get_partitions");
  int (*countPartitions)(void*) = find<int(void*)>("blkid_partlist_numof_partitions");
};

Result<fs::Opened> openVolume(const std::string& path) {
  if (const Status loaded = Blkid().status(); !loaded) return loaded.failure();
  const Result<fs::Opened> found = fs::withStatus(fs::openPath(path), path);
  if (!found) return found.failure();
  if (!S_ISREG(found->status.st_mode) && !S_ISBLK(found->status.st_mode)) {
    return Failure{ENOTBLK, "open", path};
  }
  Result<Fd> fd = fs::reopen(found->fd, O_RDONLY | O_NONBLOCK, path);
  if (!fd) return fd.failure();
  return fs::Opened{std::move(*fd), found->status};
}

Result<Signature> probe(const Fd& fd, const Image& volume, int moreFlags) {
  const Blkid blkid;
  const std::unique_ptr<void, void (*)(void*)> state(blkid.newProbe(), blkid.freeProbe);
  if (!state) return Failure{ENOMEM, "blkid_new_probe"};
  if (blkid.setDevice(state.get(), fd.get(), volume.offset, volume.sizeLimit) != 0) {
    return Failure{ENXIO, "blkid_probe_set_device", volume.path};
  }
  blkid.setSuperblockFlags(state.get(), kLabelUuidTypeUsage | moreFlags);
  blkid.enablePartitions(state.get(), 1);
  blkid.setPartitionFlags(state.get(), kPartitionEntryDetails);
  const int outcome = blkid.safeProbe(state.get());
  if (outcome == kAmbivalent) {
    return Failure{EINVAL, "blkid_do_safeprobe", volume.path, "it holds several signatures"};
  }
  if (outcome < 0) return Failure{EIO, "blkid_do_safeprobe", volume.path};
  Signature values;
  for (const char* name : {"TYPE", "USAGE", "UUID", "LABEL", "SBBADCSUM", "PTTYPE",
                           "PART_ENTRY_UUID", "PART_ENTRY_NAME", "PART_ENTRY_TYPE"}) {
    const char* value = nullptr;
    if (blkid.lookUp(state.get(), name, &value, nullptr) == 0) values[name] = value;
  }
  // The boot sector of some filesystems ends as an MBR does, and lists no partitions.
  if (const auto table = values.find("PTTYPE");
      table != values.end() && table->second == "dos" && values.count("TYPE") > 0) {
    void* list = blkid.partitions(state.get());
    if (list != nullptr && blkid.countPartitions(list) == 0) values.erase(table);
  }
  return values;
}

// A damaged signature counts only where there is no sound one.
Result<Signature> probeForAny(const Fd& fd, const std::string& path) {
  const Result<Signature> any = probe(fd, {path}, kBadChecksums);
  if (any ? any->count("SBBADCSUM") == 0 : any.failure().code != EINVAL) return any;
  const Result<Signature> sound = probe(fd, {path}, 0);
  return sound && sound->count("TYPE") == 0 ? any : sound;
}

Result<std::string> readAt(const Fd& fd, uint64_t offset, uint64_t size, const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> buffer(
      static_cast<char*>(aligned_alloc(kAlignment, kEndBytes)), std::free);
  if (!buffer) return Failure{ENOMEM, "malloc"};
  const ssize_t length = pread(fd.get(), buffer.get(), kEndBytes, offset);
  if (length < 0) return lastFailure("read", path);
  if (static_cast<uint64_t>(length) < std::min<uint64_t>(kEndBytes, size - offset)) {
    return Failure{EIO, "read", path};
  }
  return std::string(buffer.get(), length);
}

// libblkid makes some forty small reads there, and each would wait for the device.
void readAhead(const Fd& fd, off_t size) {
  constexpr off_t kKiB = 1024, kHead = 260 * kKiB, kTail = 132 * kKiB;
  posix_fadvise(fd.get(), 0, kHead, POSIX_FADV_WILLNEED);
  posix_fadvise(fd.get(), std::max<off_t>(0, size - kTail), kTail, POSIX_FADV_WILLNEED);
  // The second header of LUKS2.
  for (off_t offset = 512 * kKiB; offset <= 4096 * kKiB; offset *= 2) {
    posix_fadvise(fd.get(), offset, 1, POSIX_FADV_WILLNEED);
  }
}

// By the chi-square test of the first block's bytes, which for random ones gives 255 ± 23.
bool looksRandom(std::string_view start) {
  constexpr int kBytes = 4096, kExpected = kBytes / 256, kLargest = 400;
  if (start.size() < kBytes) return false;
  std::array<int, 256> counts{};
  for (const unsigned char byte : start.substr(0, kBytes)) ++counts[byte];
  int sum = 0;
  for (const int count : counts) sum += (count - kExpected) * (count - kExpected);
  return sum / kExpected < kLargest;
}

bool isFilledWith(std::string_view bytes, char fill) {
  return bytes.empty() ||
         (bytes[0] == fill && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// Between the ends, it reads where a first partition would start, and where a file's data does.
Result<bool> isFilledInside(const fs::Opened& volume, const Fd& direct, uint64_t size, char fill,
                            const std::string& path) {
  constexpr off_t kFirstPartition = 1024 * 1024;
  std::vector<off_t> offsets{kFirstPartition};
  for (off_t at = 0; S_ISREG(volume.status.st_mode) && offsets.size() < 16;) {
    if ((at = lseek(direct.get(), at, SEEK_DATA)) < 0) break;
    offsets.push_back(at);
    if ((at = lseek(direct.get(), at, SEEK_HOLE)) < 0) break;
  }
  for (const uint64_t offset : offsets) {
    if (offset >= size) continue;
    const Result<std::string> bytes = readAt(direct, offset, size, path);
    if (!bytes) return bytes.failure();
    if (!isFilledWith(*bytes, fill)) return false;
  }
  return true;
}

// It is asked again, since another prober holds a device for an instant too.
bool isClaimed(const fs::Opened& volume, const std::string& path) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (attempt > 0) usleep(2000);
    const Result<Fd> own = fs::reopen(volume.fd, O_RDONLY | O_EXCL | O_NONBLOCK, path);
    if (own || own.failure().code != EBUSY) return false;
  }
  return true;
}

// Whether the cache, which libblkid reads, has what the device has. Another machine may write it.
Result<bool> readBothEnds(const fs::Opened& volume, Contents& contents, const std::string& path) {
  const Result<Fd> direct =
      fs::reopen(volume.fd, O_RDONLY | (S_ISBLK(volume.status.st_mode) ? O_DIRECT : 0), path);
  if (!direct) return direct.failure();
  const uint64_t size = contents.sizeBytes;
  const uint64_t last =
      (std::max<uint64_t>(size, kEndBytes) - kEndBytes + kAlignment - 1) / kAlignment * kAlignment;
  bool isCurrent = true;
  char fill = 0;
  contents.isErased = true;
  for (const uint64_t offset : {uint64_t{0}, last}) {
    const Result<std::string> real = readAt(*direct, offset, size, path);
    const Result<std::string> cached = real ? readAt(volume.fd, offset, size, path) : real;
    if (!cached) return cached.failure();
    isCurrent &= *real == *cached;
    if (offset == 0) contents.looksRandom = looksRandom(*real);
    if (offset == 0 && (*real)[0] == '\xff') fill = '\xff';
    contents.isErased &= isFilledWith(*real, fill);
    for (const size_t sector : {512, 4096}) {
      const size_t at = offset == 0 ? sector : real->size() - sector;
      contents.hasGptHeader |= at < real->size() && real->compare(at, 8, "EFI PART") == 0;
    }
  }
  const Result<bool> inside =
      contents.isErased ? isFilledInside(volume, *direct, size, fill, path) : false;
  if (!inside) return inside.failure();
  contents.isErased = *inside;
  return isCurrent;
}

}  // namespace

Result<Signature> readSignature(const Image& volume) {
  const Result<fs::Opened> opened = openVolume(volume.path);
  if (!opened) return opened.failure();
  const Result<Signature> found = probe(opened->fd, volume, 0);
  // A part that lies past the end holds nothing.
  return !found && found.failure().code == ENXIO ? Signature() : found;
}

Result<Contents> readContents(const std::string& path, bool asksClaim) {
  const Result<fs::Opened> volume = openVolume(path);
  if (!volume) return volume.failure();
  const off_t size = lseek(volume->fd.get(), 0, SEEK_END);
  if (size < 0) return lastFailure("lseek", path);
  if (size == 0 && S_ISBLK(volume->status.st_mode)) return Failure{ENOMEDIUM, "read", path};
  for (int attempt = 0; attempt < 2; ++attempt) {
    Contents contents{{}, static_cast<uint64_t>(size)};
    if (S_ISBLK(volume->status.st_mode)) readAhead(volume->fd, size);
    Result<Signature> found = probeForAny(volume->fd, path);
    contents.isAmbiguous = !found && found.failure().code == EINVAL;
    if (!found) return contents.isAmbiguous ? Result<Contents>(contents) : found.failure();
    contents.signature = std::move(*found);
    if (contents.signature.count("TYPE") + contents.signature.count("PTTYPE") > 0) return contents;
    const Result<bool> isCurrent = readBothEnds(*volume, contents, path);
    if (!isCurrent) return isCurrent.failure();
    contents.isClaimed = asksClaim && S_ISBLK(volume->status.st_mode) && isClaimed(*volume, path);
    if (*isCurrent) return contents;
    posix_fadvise(volume->fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
  return Failure{EAGAIN, "read", path, "it changes while it is read"};
}

void preloadBlkid() { Blkid(); }

}  // namespace hoststate::block
