#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "base/result.h"

// Block devices, as the process's own /sys and the kernel's uevents tell of them.
namespace hoststate::block {

struct Growth {
  uint64_t fromBytes = 0, toBytes = 0;
};

std::string sysfsFolderOf(dev_t device);

Result<uint64_t> sizeOfDevice(dev_t device);

// Words that each end in NUL: for each device its kernel name, then "key=value" for what sysfs has
// of it, then an empty word. A list is names with slashes between them.
// Without `all`, loop devices that are not attached and RAM disks are left out.
// With `details` there is also what tells whether the contents may have changed.
Result<std::string> describeDevices(bool all, bool details);

// A socket that gets the kernel's uevents, and each again once udev has made its links.
Result<Fd> openUevents();

// Reads all that waits. True if one of a block device had this "KEY=value", or some were lost.
bool readUevents(const Fd& socket, const std::string& word);

}  // namespace hoststate::block
