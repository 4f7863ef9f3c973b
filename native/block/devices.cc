#include "block/devices.h"

#include <limits.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdlib>
#include <string_view>

#include "fs/contents.h"
#include "fs/listing.h"

namespace hoststate::block {
namespace {

bool startsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

class Description {
 public:
  Description(int folder, std::string& text) : folder_(folder), text_(text) {}

  void add(std::string_view key, std::string_view value) {
    ((text_ += key) += '=') += value;
    text_ += '\0';
  }

  bool addFile(const char* name) {
    char value[PATH_MAX + 1];
    const Fd fd(openat(folder_, name, O_RDONLY | O_CLOEXEC));
    noteShortage(static_cast<bool>(fd));
    // sysfs gives a whole attribute to the first read.
    const ssize_t length = fd ? read(fd.get(), value, sizeof value) : -1;
    if (length <= 0) return false;
    std::string_view rest(value, length - (value[length - 1] == '\n'));
    // The serial number of a SCSI disk follows a header of four bytes.
    if (name == std::string_view("device/vpd_pg80"))
      rest.remove_prefix(std::min<size_t>(4, rest.size()));
    add(name, rest.substr(0, rest.find('\0')));
    return true;
  }

  // sysfs uses no inode number twice, so this tells a device from an earlier one of its name.
  void addInode() {
    struct stat status;
    if (fstat(folder_, &status) == 0) add("inode", std::to_string(status.st_ino));
  }

  void addList(const char* name) {
    Result<fs::Listing> listing = fs::Listing::open(folder_, name, name);
    noteShortage(static_cast<bool>(listing));
    std::string names;
    for (const char* one; listing && (one = listing->next());) (names += '/') += one;
    if (!names.empty()) add(name, std::string_view(names).substr(1));
  }

  // Nonzero if something could not be read that may well be there.
  int shortage = 0;

 private:
  void noteShortage(bool isOpen) {
    if (!isOpen && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) shortage = errno;
  }

  const int folder_;
  std::string& text_;
};

// False if it is to be left out, or has gone.
bool describe(Description& device, std::string_view name, bool all, bool details) {
  const bool isLoop = startsWith(name, "loop");
  const bool isPartition = device.addFile("partition");
  const bool isUnused =
      isLoop ? !isPartition && !device.addFile("loop/backing_file") : startsWith(name, "ram");
  if ((isUnused && !all) || !device.addFile("dev") || !device.addFile("size")) return false;
  device.addFile("ro");
  device.addList("holders");
  if (details) {
    device.addInode();
    device.addFile("stat");
    if (!isPartition) {
      for (const char* file : {"diskseq", "queue/rotational"}) device.addFile(file);
    }
  }
  if (isPartition || isLoop) return true;
  device.addList("slaves");
  if (startsWith(name, "dm-")) {
    device.addFile("dm/name");
    device.addFile("dm/uuid");
  } else if (!startsWith(name, "md") || !device.addFile("md/level")) {
    for (const char* file : {"removable", "device/model"}) device.addFile(file);
    if (details) device.addFile("device/vendor");
    const bool isScsi = device.addFile("device/type");
    for (const char* file : {"device/serial", "serial", "device/vpd_pg80"}) {
      if (device.addFile(file)) return true;
    }
    // That of the USB device, if it is on one.
    if (isScsi) device.addFile("device/../../../../serial");
  }
  return true;
}

}  // namespace

std::string sysfsFolderOf(dev_t device) {
  return "/sys/dev/block/" + std::to_string(major(device)) + ":" + std::to_string(minor(device));
}

Result<uint64_t> sizeOfDevice(dev_t device) {
  const std::string path = sysfsFolderOf(device) + "/size";
  const auto sectors = fs::readKernelFile(AT_FDCWD, ownPath(path));
  if (!sectors) return lastFailure("open", path);
  return uint64_t{std::strtoull(sectors->c_str(), nullptr, 10) * 512};
}

Result<std::string> describeDevices(bool all, bool details) {
  const std::string top = "/sys/class/block";
  Result<fs::Listing> devices = fs::Listing::open(AT_FDCWD, ownPath(top).c_str(), top);
  if (!devices) return devices.failure();
  std::string text;
  while (const char* name = devices->next()) {
    const Fd folder(openat(devices->fd(), name, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder && errno == ENOENT) continue;
    if (!folder) return lastFailure("open", top + "/" + name);
    const size_t start = text.size();
    (text += name) += '\0';
    Description device(folder.get(), text);
    const bool isListed = describe(device, name, all, details);
    if (device.shortage != 0) return Failure{device.shortage, "open", top + "/" + name};
    char link[PATH_MAX];
    const ssize_t length = isListed ? readlinkat(devices->fd(), name, link, sizeof link) : -1;
    if (length < 0) {
      text.resize(start);
      continue;
    }
    device.add("link", std::string_view(link, length));
    text += '\0';
  }
  return text;
}

Result<Fd> openUevents() {
  constexpr uint32_t kFromKernel = 1, kFromUdev = 2;
  Fd fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  if (!fd) return lastFailure("socket");
  const sockaddr_nl address{AF_NETLINK, 0, 0, kFromKernel | kFromUdev};
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return lastFailure("bind");
  }
  return fd;
}

bool readUevents(const Fd& socket, const std::string& word) {
  char bytes[8192];
  for (bool hasChanged = false;;) {
    const ssize_t length = recv(socket.get(), bytes, sizeof bytes, 0);
    if (length < 0 && errno != ENOBUFS) return hasChanged;
    const auto has = [&](const std::string& one) {
      return std::string_view(bytes, length).find('\0' + one + '\0') != std::string_view::npos;
    };
    hasChanged |= length < 0 || (has("SUBSYSTEM=block") && has(word));
  }
}

}  // namespace hoststate::block
