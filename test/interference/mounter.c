// Mounts and unmounts for the neighbours, so that a step costs no process and no code of
// hoststate's. It answers each line with an errno, or 0:
//   mount SOURCE TARGET TYPE FLAGS DATA     a DATA of - is none
//   umount TARGET FLAGS
//   open PATH FLAGS    keeps it open
//   view PATH FD       keeps, as FD, a detached copy of that mount without its submounts
//   unshare            moves to a mount namespace of its own
//   reset              closes all that it keeps, and returns to the namespace it started in
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int home, isAway;

static int view(const char* path, int number) {
  const int fd = syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE);
  if (fd < 0) return -1;
  struct mount_attr attr = {.propagation = MS_PRIVATE};
  if (syscall(SYS_mount_setattr, fd, "", AT_EMPTY_PATH, &attr, sizeof attr) < 0) return -1;
  return dup2(fd, number) < 0 ? -1 : close(fd);
}

static int reset(void) {
  if (syscall(SYS_close_range, home + 1, ~0U, 0) < 0) return -1;
  if (!isAway) return 0;
  isAway = 0;
  return setns(home, CLONE_NEWNS);
}

int main(void) {
  char line[1024], source[256], target[256], type[32], data[256];
  unsigned long flags;
  home = open("/proc/self/ns/mnt", O_RDONLY);
  while (fgets(line, sizeof line, stdin)) {
    long result;
    if (sscanf(line, "mount %255s %255s %31s %lu %255s", source, target, type, &flags, data) == 5) {
      result = syscall(SYS_mount, source, target, type, flags, strcmp(data, "-") ? data : NULL);
    } else if (sscanf(line, "umount %255s %lu", target, &flags) == 2) {
      result = syscall(SYS_umount2, target, flags);
    } else if (sscanf(line, "open %255s %lu", target, &flags) == 2) {
      result = open(target, flags);
    } else if (sscanf(line, "view %255s %lu", target, &flags) == 2) {
      result = view(target, flags);
    } else if (!strcmp(line, "unshare\n")) {
      result = unshare(CLONE_NEWNS);
      isAway = 1;
    } else if (!strcmp(line, "reset\n")) {
      result = reset();
    } else {
      return 2;
    }
    printf("%d\n", result < 0 ? errno : 0);
    fflush(stdout);
  }
  return 0;
}
