#pragma once

#include <string>

#include "base/fd.h"
#include "base/result.h"

// Taking a disk out of the system. The lock is flock(2) on the node of the whole disk, by which
// udev and partitioning tools also keep out of each other's way.
namespace hoststate::block {

// It lasts until the fd is closed. EAGAIN if someone else has it.
Result<Fd> lockDisk(const std::string& path);

// EAGAIN while someone has the lock.
Status requireUnlockedDisk(const std::string& path);

// Flushes a SCSI disk or a loop device, and removes it. EBUSY if it or a partition is still
// claimed. A loop device goes once `disk` is closed.
Status removeDisk(const Fd& disk, const std::string& path);

}  // namespace hoststate::block
