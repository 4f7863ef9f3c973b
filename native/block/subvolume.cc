#include "block/subvolume.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>

#include <cstring>

#include "fs/walk.h"

namespace hoststate::block {

Result<uint64_t> defaultSubvolume(const std::string& path, int64_t mountId) {
  const Result<Fd> point = fs::openPath(path);
  if (!point) return point.failure();
  if (Status placed = fs::requireMount(*point, mountId, "ioctl", path); !placed) {
    return placed.failure();
  }
  const Result<Fd> top = fs::reopen(*point, O_RDONLY | O_DIRECTORY, path);
  if (!top) return top.failure();

  // The root tree's directory has one entry, which points at it.
  btrfs_ioctl_search_args search{};
  btrfs_ioctl_search_key& key = search.key;
  key.tree_id = BTRFS_ROOT_TREE_OBJECTID;
  key.min_objectid = key.max_objectid = BTRFS_ROOT_TREE_DIR_OBJECTID;
  key.min_type = key.max_type = BTRFS_DIR_ITEM_KEY;
  key.max_offset = key.max_transid = UINT64_MAX;
  key.nr_items = 1;
  if (ioctl(top->get(), BTRFS_IOC_TREE_SEARCH, &search) < 0) return lastFailure("ioctl", path);
  if (key.nr_items == 0) return uint64_t{BTRFS_FS_TREE_OBJECTID};
  btrfs_dir_item entry;
  std::memcpy(&entry, search.buf + sizeof(btrfs_ioctl_search_header), sizeof entry);
  return uint64_t{le64toh(entry.location.objectid)};
}

}  // namespace hoststate::block
