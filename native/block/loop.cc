#include "block/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <optional>

#include "fs/contents.h"
#include "fs/listing.h"

namespace hoststate::block {
namespace {

constexpr char kControl[] = "/dev/loop-control";
constexpr int kAttempts = 64;

// LOOP_CONFIGURE, Linux 5.8, which older headers lack.
constexpr int kConfigure = 0x4C0A;
struct Configuration {
  uint32_t fd, blockSize;
  loop_info64 info;
  uint64_t reserved[8];
};

// Read-only, because a hardened kernel refuses to mount a device that has a writer.
Fd openDevice(const std::string& path) { return Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

Failure missingNode(const std::string& path) {
  return Failure{
      ENOENT, "open", path,
      "the kernel has " + path +
          ", but /dev here does not; give a container the host's /dev, as with `-v /dev:/dev`"};
}

// Nothing if it is not attached. A name that can't be read is as good as none.
std::optional<std::string> backingFileOf(const std::string& sysfsFolder) {
  const auto shown = fs::readKernelFile(AT_FDCWD, ownPath(sysfsFolder + "/loop/backing_file"));
  return shown || errno == ENOENT || errno == ENODEV ? shown : " (deleted)";
}

// Asking a loop device about its file stats that file, which may lie on a dead mount. So only
// devices whose file has our name are asked, unless ours has several names.
bool mayShow(const std::string& device, const Image& image, const struct stat& status) {
  const auto shown = backingFileOf("/sys/block/" + device);
  return shown && (status.st_nlink > 1 ||
                   shown->find(image.path.substr(image.path.rfind('/'))) != std::string::npos ||
                   shown->find(" (deleted)") != std::string::npos);
}

Result<std::optional<LoopDevice>> findAttached(const Image& image, const struct stat& status) {
  Result<fs::Listing> devices =
      fs::Listing::open(AT_FDCWD, ownPath("/sys/block").c_str(), "/sys/block");
  if (!devices) return devices.failure();
  const auto endOf = [](uint64_t offset, uint64_t limit) {
    return limit == 0 ? UINT64_MAX : offset + limit;
  };
  while (const char* name = devices->next()) {
    if (std::strncmp(name, "loop", 4) != 0 || !mayShow(name, image, status)) continue;
    LoopDevice loop{{}, std::string("/dev/") + name};
    loop.fd = openDevice(loop.path);
    // It may be the one, and a second device would corrupt the image.
    if (!loop.fd && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
      return lastFailure("open", loop.path);
    }
    if (!loop.fd && errno == ENOENT &&
        backingFileOf(std::string("/sys/block/") + name) == image.path) {
      return missingNode(loop.path);
    }
    loop_info64 info;
    if (!loop.fd || ioctl(loop.fd.get(), LOOP_GET_STATUS64, &info) < 0 ||
        info.lo_inode != status.st_ino || info.lo_device != status.st_dev) {
      continue;
    }
    if (info.lo_offset == image.offset && info.lo_sizelimit == image.sizeLimit) {
      return std::optional<LoopDevice>(std::move(loop));
    }
    if (info.lo_offset < endOf(image.offset, image.sizeLimit) &&
        image.offset < endOf(info.lo_offset, info.lo_sizelimit)) {
      return Failure{EBUSY, "ioctl", image.path, loop.path + " already shows an overlapping part"};
    }
  }
  return std::optional<LoopDevice>();
}

Status configure(const std::string& path, const Fd& device, const Configuration& configuration) {
  if (ioctl(device.get(), kConfigure, &configuration) == 0) return Done{};
  if (errno != EINVAL && errno != ENOTTY && errno != ENOSYS) return lastFailure("ioctl", path);
  if (ioctl(device.get(), LOOP_SET_FD, configuration.fd) < 0) return lastFailure("ioctl", path);
  if (ioctl(device.get(), LOOP_SET_STATUS64, &configuration.info) == 0) return Done{};
  const Failure failure = lastFailure("ioctl", path);
  ioctl(device.get(), LOOP_CLR_FD, 0);
  return failure;
}

Status setFlags(const LoopDevice& loop, loop_info64 info, uint32_t flags) {
  if (std::exchange(info.lo_flags, flags) == flags) return Done{};
  return ioctl(loop.fd.get(), LOOP_SET_STATUS64, &info) < 0 ? lastFailure("ioctl", loop.path)
                                                            : Status(Done{});
}

Status makeLasting(const LoopDevice& loop, const Image& image, const LoopMode& mode) {
  loop_info64 info;
  if (ioctl(loop.fd.get(), LOOP_GET_STATUS64, &info) < 0) return lastFailure("ioctl", loop.path);
  if (((info.lo_flags & LO_FLAGS_READ_ONLY) != 0) != mode.readOnly) {
    const char* access = mode.readOnly ? "for writing" : "read-only";
    return Failure{EBUSY, "ioctl", image.path, loop.path + " already shows it " + access};
  }
  return setFlags(
      loop, info,
      (info.lo_flags & ~LO_FLAGS_AUTOCLEAR) | (mode.partitions ? LO_FLAGS_PARTSCAN : 0));
}

Result<fs::Opened> findLoop(const std::string& path) {
  Result<fs::Opened> found = fs::withStatus(fs::openPath(path), path);
  if (!found) return found;
  if (!S_ISBLK(found->status.st_mode)) return Failure{ENOTBLK, "open", path};
  // The loop driver would also take the call through one of its partitions.
  const bool isPartition =
      fs::readKernelFile(AT_FDCWD, ownPath(sysfsFolderOf(found->status.st_rdev) + "/partition"))
          .has_value();
  if (major(found->status.st_rdev) != LOOP_MAJOR || isPartition) {
    return Failure{EINVAL, "open", path, "it is not a loop device"};
  }
  return found;
}

Status requireFile(const loop_info64& info, const std::string& file, const std::string& path) {
  if (file.empty()) return Done{};
  const Result<fs::Opened> found = fs::withStatus(fs::openPath(file), file);
  if (!found && found.failure().code != ENOENT) return found.failure();
  if (found && info.lo_inode == found->status.st_ino && info.lo_device == found->status.st_dev)
    return Done{};
  return Failure{ENXIO, "ioctl", path};
}

}  // namespace

Result<LoopDevice> attachLoop(const Image& image, const LoopMode& mode) {
  const Result<fs::Opened> found = fs::withStatus(fs::openPath(image.path), image.path);
  if (!found) return found.failure();
  if (Status placed = fs::requireMount(found->fd, image.mountId, "open", image.path); !placed) {
    return placed.failure();
  }
  if (!S_ISREG(found->status.st_mode) && !S_ISBLK(found->status.st_mode)) {
    return fs::changedMeanwhile("open", image.path);
  }
  const Result<Fd> file = fs::reopen(found->fd, mode.readOnly ? O_RDONLY : O_RDWR, image.path);
  if (!file) return file.failure();

  // The lock keeps two callers from each finding no device and each making one.
  const Fd control(open(kControl, O_RDWR | O_CLOEXEC));
  if (!control || flock(control.get(), LOCK_EX) < 0) return lastFailure("open", kControl);
  Result<std::optional<LoopDevice>> attached = findAttached(image, found->status);
  if (!attached) return attached.failure();
  if (*attached) {
    const Status made = mode.lasts ? makeLasting(**attached, image, mode) : Done{};
    if (!made) return made.failure();
    return std::move(**attached);
  }

  Configuration configuration{};
  configuration.fd = file->get();
  configuration.info.lo_offset = image.offset;
  configuration.info.lo_sizelimit = image.sizeLimit;
  configuration.info.lo_flags = (mode.lasts ? 0 : LO_FLAGS_AUTOCLEAR) |
                                (mode.readOnly ? LO_FLAGS_READ_ONLY : 0) |
                                (mode.partitions ? LO_FLAGS_PARTSCAN : 0);
  image.path.copy(reinterpret_cast<char*>(configuration.info.lo_file_name), LO_NAME_SIZE - 1);

  // Someone else may take the free device first, and its node may appear late.
  for (int attempt = 1;; ++attempt) {
    const int number = ioctl(control.get(), LOOP_CTL_GET_FREE);
    if (number < 0) return lastFailure("ioctl", kControl);
    const std::string path = "/dev/loop" + std::to_string(number);
    const Fd device(open(path.c_str(), O_RDWR | O_CLOEXEC));
    const Status configured =
        device ? configure(path, device, configuration) : lastFailure("open", path);
    if (configured) {
      // One that does not last clears itself if it can't be held.
      Fd held = mode.lasts ? Fd() : openDevice(path);
      if (!held && !mode.lasts) return lastFailure("open", path);
      return LoopDevice{std::move(held), path};
    }
    const int code = configured.failure().code;
    if (attempt == kAttempts && code == ENOENT) return missingNode(path);
    if (attempt == kAttempts ||
        (code != EBUSY && code != ENOENT && code != EAGAIN && code != ENXIO)) {
      return configured.failure();
    }
    usleep(attempt * 500);
  }
}

Status detachLoop(const std::string& path, const std::string& file, bool isBound) {
  const Result<fs::Opened> found = findLoop(path);
  if (!found) return found.failure();
  const std::string folder = sysfsFolderOf(found->status.st_rdev);
  const auto shown = backingFileOf(folder);
  loop_info64 info, later;
  {
    const Result<Fd> device = fs::reopen(found->fd, O_RDONLY, path);
    if (!device) return device.failure();
    const Status meant = ioctl(device->get(), LOOP_GET_STATUS64, &info) < 0
                             ? lastFailure("ioctl", path)
                         : shown == file + " (deleted)" ? Status(Done{})
                                                        : requireFile(info, file, path);
    if (!meant) return meant.failure().code == ENXIO ? Done{} : meant;
    if (isBound) return Failure{EBUSY, "ioctl", path};
    // Only a device that nothing has mounted or is built on can be opened so.
    const Result<Fd> unclaimed = fs::reopen(found->fd, O_RDONLY | O_EXCL, path);
    if (!unclaimed) return unclaimed.failure();
    if (ioctl(device->get(), LOOP_CLR_FD, 0) < 0) return lastFailure("ioctl", path);
  }
  // The kernel says that it is done, but waits for the last close. udev takes only a moment.
  for (int attempt = 1; attempt <= kAttempts; ++attempt) {
    if (backingFileOf(folder) != shown) return Done{};
    usleep(attempt * 500);
  }
  Result<Fd> again = fs::reopen(found->fd, O_RDONLY, path);
  const bool stays = again && ioctl(again->get(), LOOP_GET_STATUS64, &later) == 0 &&
                     later.lo_inode == info.lo_inode && later.lo_device == info.lo_device;
  if (!stays) return Done{};
  const Status restored = setFlags({std::move(*again), path}, later, info.lo_flags);
  return restored ? Failure{EBUSY, "ioctl", path} : restored;
}

Result<std::string> identifyLoopFile(const std::string& path) {
  const Result<fs::Opened> found = findLoop(path);
  const Result<Fd> device = found ? fs::reopen(found->fd, O_RDONLY, path) : found.failure();
  if (!device) return device.failure();
  loop_info64 info;
  if (ioctl(device->get(), LOOP_GET_STATUS64, &info) < 0) return lastFailure("ioctl", path);
  return std::to_string(info.lo_device) + ":" + std::to_string(info.lo_inode) + ":";
}

Result<Growth> resizeLoop(const std::string& path) {
  const Result<fs::Opened> found = findLoop(path);
  if (!found) return found.failure();
  const Result<Fd> device = fs::reopen(found->fd, O_RDONLY, path);
  if (!device) return device.failure();
  const Result<uint64_t> before = sizeOfDevice(found->status.st_rdev);
  if (!before) return before.failure();
  if (ioctl(device->get(), LOOP_SET_CAPACITY, 0) < 0) return lastFailure("ioctl", path);
  const Result<uint64_t> after = sizeOfDevice(found->status.st_rdev);
  if (!after) return after.failure();
  return Growth{*before, *after};
}

}  // namespace hoststate::block
