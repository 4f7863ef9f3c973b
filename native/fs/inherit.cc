#include "fs/inherit.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <cstring>
#include <vector>

#include "base/credentials.h"
#include "fs/contents.h"

namespace hoststate::fs {
namespace {

constexpr char kAcl[] = "system.posix_acl_access";

// linux/fs.h clashes with the C library's headers.
constexpr auto kGetFlags = _IOR('f', 1, long), kSetFlags = _IOW('f', 2, long);
// As chattr(1) spells them: s u c S, d A, m, j t, C and x.
constexpr int kKeptFlags = 0xf | 0xc0 | 0x400 | 0xc000 | 0x800000 | 0x2000000;

bool isUnsupported() {
  return errno == ENOTTY || errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL ||
         errno == EPERM || errno == EACCES;
}

}  // namespace

Status copyExtendedAttributes(const Fd& from, const Fd& to, const std::string& path) {
  // The directory's default ACL has given the draft one that the old file may not have.
  if (fgetxattr(to.get(), kAcl, nullptr, 0) > 0 && fremovexattr(to.get(), kAcl) < 0) {
    return lastFailure("removexattr", path);
  }
  constexpr size_t kXattrMax = 65536;
  const std::string source = from.procPath();
  if (listxattr(source.c_str(), nullptr, 0) <= 0) return Done{};
  std::vector<char> names(kXattrMax), value(kXattrMax);
  const ssize_t length = listxattr(source.c_str(), names.data(), names.size());
  for (ssize_t at = 0; at < length; at += std::strlen(&names[at]) + 1) {
    const std::string name = &names[at];
    if (name == "security.capability" || name == "security.ima" || name == "security.evm" ||
        name == kSecretAttribute) {
      continue;
    }
    const ssize_t size = getxattr(source.c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0 && fsetxattr(to.get(), name.c_str(), value.data(), size, 0) < 0 &&
        (name == kAcl || (errno != EOPNOTSUPP && errno != EPERM && errno != EACCES))) {
      return lastFailure("setxattr", path);
    }
  }
  return Done{};
}

Status copyFlags(const Fd& from, const Fd& to, const std::string& path) {
  const Result<Fd> readable = reopen(from, O_RDONLY, path);
  if (!readable) return readable.failure().code == EACCES ? Status(Done{}) : readable.failure();
  int old = 0, fresh = 0;
  // A filesystem with no such flags may answer anything.
  if (ioctl(readable->get(), kGetFlags, &old) < 0 || ioctl(to.get(), kGetFlags, &fresh) < 0) {
    return Done{};
  }
  int wanted = (fresh & ~kKeptFlags) | (old & kKeptFlags);
  if (wanted != fresh && ioctl(to.get(), kSetFlags, &wanted) < 0 && !isUnsupported()) {
    return lastFailure("ioctl", path);
  }
  return Done{};
}

int64_t modeAfter(const Attributes& wanted, const struct stat& old) {
  // Whoever owned the old file must not get a set-id file of another owner out of it.
  const bool keepsOwner =
      (wanted.uid < 0 || wanted.uid == old.st_uid) && (wanted.gid < 0 || wanted.gid == old.st_gid);
  return wanted.mode >= 0 ? wanted.mode : old.st_mode & (keepsOwner ? 07777 : 01777);
}

mode_t modeOfCopy(const Attributes& source, const Attributes& wanted, const Fd& directory) {
  if (source.mode < 0) return 0666;
  const mode_t mode = source.mode & 0666;
  struct stat parent;
  const bool keepsGroup =
      wanted.gid >= 0 ||
      (fstat(directory.get(), &parent) == 0 &&
       source.gid == (parent.st_mode & S_ISGID ? parent.st_gid : fileOwner().gid));
  // To the source, the members of another group are others.
  return keepsGroup ? mode : mode & (0606 | (mode & 06) << 3);
}

}  // namespace hoststate::fs
