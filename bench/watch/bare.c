// The least that arming a tree can be: one thread, no bookkeeping. Prints the milliseconds it took.
#define _GNU_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <time.h>

static void arm(int inotify, char* path, size_t length) {
  inotify_add_watch(inotify, path, IN_CREATE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVE);
  DIR* directory = opendir(path);
  for (struct dirent* entry; (entry = readdir(directory));) {
    if (entry->d_type != DT_DIR || entry->d_name[0] == '.') continue;
    arm(inotify, path, length + sprintf(path + length, "/%s", entry->d_name));
  }
  closedir(directory);
}

int main(int argc, char** argv) {
  char path[4096];
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  arm(inotify_init(), strcpy(path, argv[1]), strlen(argv[1]));
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%f\n", (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6);
}
