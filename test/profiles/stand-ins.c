// A preloaded library that stands in for hosts which a seccomp filter can't imitate. STAND_INS has
// the words of those that are on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static const char* words = "";
static long (*nextSyscall)(long, ...);

__attribute__((constructor)) static void start(void) {
  if (getenv("STAND_INS")) words = strdup(getenv("STAND_INS"));
}

static int isOn(const char* word) { return strstr(words, word) != NULL; }
static int fail(int code) { return errno = code, -1; }

void* dlopen(const char* name, int flags) {
  const int isHidden = name && isOn("no-libraries") &&
                       (strstr(name, "libblkid") || strstr(name, "libsystemd") ||
                        strstr(name, "libelogind") || strstr(name, "libbasu"));
  return NEXT(dlopen)(isHidden ? "libhidden.so" : name, flags);
}

long syscall(long number, ...) {
  enum { kStatmount = 457, kRamfs = 0x858458f6, kMountId = 0x1000, kMove = 0x2000 };
  long a[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
  va_end(list);
  if (!nextSyscall) nextSyscall = NEXT(syscall);
  // SELinux may deny statfs, and with it statmount, for one type of filesystem.
  if (number == kStatmount && a[0] != -1 && isOn("denied-ramfs")) {
    uint64_t request[3] = {24, ((uint64_t*)a[0])[1], 1}, shown[128];
    if (nextSyscall(number, request, shown, sizeof shown, 0) == 0 && shown[3] == kRamfs)
      return fail(EACCES);
  }
  // AppArmor lets no detached tree be attached by the older call either.
  if (number == SYS_mount && a[3] == kMove && isOn("no-move")) return fail(EACCES);
  if (number == SYS_mount && isOn("failing-source") && a[0] > 0 && !strcmp((char*)a[0], "failing"))
    return fail(EIO);
  // Linux 4.18 has no flag for file handles or mounts in fanotify.
  if (number == SYS_fanotify_init && a[0] >= 0x80 && isOn("old-kernel")) return fail(EINVAL);
  const long result = nextSyscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  if (number == SYS_statx && result == 0 && isOn("old-kernel")) {
    struct statx* status = (struct statx*)a[4];
    status->stx_mask &= ~kMountId;
    status->stx_mnt_id = 0;
    status->stx_attributes &= ~STATX_ATTR_MOUNT_ROOT;
  }
  return result;
}

// Before Linux 5.14, for a process that has changed its user.
int open64(const char* path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  const int mode = va_arg(list, int);
  va_end(list);
  if (isOn("closed-fdinfo") && strstr(path, "/fdinfo/") && geteuid() != 0) return fail(EACCES);
  return NEXT(open64)(path, flags, mode);
}

// gVisor has no leases, and every link in /proc has the mode 0777.
int fcntl64(int fd, int command, ...) {
  va_list list;
  va_start(list, command);
  const long argument = va_arg(list, long);
  va_end(list);
  if (command == F_SETLEASE && isOn("gvisor")) return fail(EINVAL);
  return NEXT(fcntl64)(fd, command, argument);
}

int fstatat64(int directory, const char* name, struct stat64* status, int flags) {
  const int result = NEXT(fstatat64)(directory, name, status, flags);
  if (result == 0 && S_ISLNK(status->st_mode) && isOn("gvisor")) status->st_mode |= 0777;
  return result;
}
