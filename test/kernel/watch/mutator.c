// Makes random changes below ./root and ./outside. In C, because Node can't exchange two paths.
//   mutator SEED [all]   reads a count a line, makes that many changes, and answers with a line
// With "all" it also writes through mappings, which last until a count of 0, writes large files in
// place, and works in ./root/late and on ./root/bound and ./bound, where a test mounts things.
#define _GNU_SOURCE
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  kPathBytes = 256,
  kRenameExchange = 2,
  kMappings = 4,
  kMappedBytes = 32,
  kLongBytes = 4 << 20
};

static int doesAll;
static char* mappings[kMappings];

static int below(int limit) { return random() % limit; }

// Few names, so that changes collide. The path's parent exists; the path may.
static void pick(char* path) {
  strcpy(path, below(6) ? "root" : "outside");
  if (doesAll && below(5) == 0) strcpy(path, "root/late");
  for (int depth = 0; depth < 8; ++depth) {
    sprintf(path + strlen(path), "/%c", 'a' + below(6));
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || below(6) == 0) return;
  }
}

// No two writes leave the same contents.
static int writeFile(const char* path) {
  static long writes;
  const int fd =
      open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | (below(2) ? O_TRUNC : O_APPEND), 0644);
  if (fd < 0) return -1;
  dprintf(fd, "%d:%ld\n", getpid(), ++writes);
  return close(fd);
}

static void unmap(char** mapping) {
  if (*mapping) munmap(*mapping, kMappedBytes);
  *mapping = NULL;
}

// Only a mapping's first store sets the file's times. Another change may truncate the file, so the
// kernel does the storing: it gives EFAULT where we would get SIGBUS.
static int writeMapped(const char* path) {
  static int ends[2];
  static long stores;
  if (!ends[0] && pipe(ends) != 0) exit(1);
  char **mapping = &mappings[below(kMappings)], text[kMappedBytes] = "";
  if (!*mapping || below(4) == 0) {
    unmap(mapping);
    struct stat status;
    const int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0644);
    if (fd < 0 || fstat(fd, &status) != 0) return -1;
    if (status.st_size < kMappedBytes && ftruncate(fd, kMappedBytes) != 0) exit(1);
    *mapping = mmap(NULL, kMappedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
  }
  sprintf(text, "mapped %ld", ++stores);
  if (write(ends[1], text, sizeof text) < 0) exit(1);
  return read(ends[0], *mapping, sizeof text) < 0 && read(ends[0], text, sizeof text) < 0;
}

static int writeLong(const char* path) {
  static char bytes[kLongBytes];
  const int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW, 0644);
  if (fd < 0) return -1;
  memset(bytes, bytes[0] + 1, kLongBytes);
  if (ftruncate(fd, kLongBytes) != 0 || write(fd, bytes, kLongBytes) < 0) exit(1);
  return close(fd);
}

static int makeLink(const char* path) {
  static long links;
  char target[32];
  sprintf(target, "nowhere%ld", ++links);
  if (below(3)) sprintf(target, "%s%c", below(2) ? "../" : "", 'a' + below(6));
  return symlink(target, path);
}

static int changeMode(const char* path) { return chmod(path, 0700 | below(0100)); }

static int removeOne(const char* path, const struct stat* status, int type, struct FTW* place) {
  return remove(path);
}

static int makeTree(char* path) {
  if (mkdir(path, 0755) != 0) return -1;
  sprintf(path + strlen(path), "/%c", 'a' + below(6));
  below(2) ? makeTree(path) : writeFile(path);
  return 0;
}

// The kernel drops a move from outside onto the very name that the event before it was a move to.
static int move(const char* from, const char* to, int flags) {
  static char lastTarget[4 * kPathBytes];
  const int isFromOutside = from[0] == 'o';
  if (isFromOutside && flags == 0 && strcmp(to, lastTarget) == 0) return -1;
  if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags) != 0) return -1;
  if (!isFromOutside && strcmp(from, to) != 0) strcpy(lastTarget, flags ? from : to);
  return 0;
}

static int change(void) {
  char path[4 * kPathBytes], other[kPathBytes];
  pick(path);
  pick(other);
  if (doesAll && below(8) == 0) {
    const char* file = below(8) ? path : below(2) ? "root/bound" : "bound";
    return below(40) == 0 ? writeLong(file) : below(8) ? writeMapped(file) : writeFile(file);
  }
  const int kind = below(100);
  if (kind < 22) return writeFile(path);
  if (kind < 32) return mkdir(path, 0755);
  if (kind < 40) return makeTree(path);
  if (kind < 44) return makeLink(path);
  if (kind < 48) return changeMode(path);
  if (kind < 70) return move(path, other, 0);
  if (kind < 82) return move(path, other, kRenameExchange);
  if (kind < 94) return remove(path);
  return nftw(path, removeOne, 16, FTW_DEPTH | FTW_PHYS);
}

int main(int argc, char** argv) {
  srandom(atoi(argv[1]));
  doesAll = argc > 2;
  for (int count; scanf("%d", &count) == 1; fflush(stdout)) {
    for (int i = 0; i < kMappings && count == 0; ++i) unmap(&mappings[i]);
    // At full speed the watcher lags; with pauses it looks at the disk between any two changes.
    const int pauseEvery = 1 << below(10);
    while (count > 0) {
      if (change() != 0) continue;
      if (--count % pauseEvery == 0) usleep(below(100));
    }
    puts("done");
  }
}
