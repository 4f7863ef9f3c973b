// The least that finding changes can be: one thread, one statx for each name, and no comparing.
// Prints the milliseconds of CPU that it took.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

static void walk(int parent, const char* name) {
  DIR* directory = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY));
  for (struct dirent* entry; (entry = readdir(directory));) {
    if (entry->d_name[0] == '.') continue;
    struct statx stats;
    statx(dirfd(directory), entry->d_name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
          &stats);
    if (S_ISDIR(stats.stx_mode)) walk(dirfd(directory), entry->d_name);
  }
  closedir(directory);
}

int main(int argc, char** argv) {
  const clock_t start = clock();
  walk(AT_FDCWD, argv[1]);
  printf("%f\n", (clock() - start) * 1e3 / CLOCKS_PER_SEC);
}
