// Unmounts each path in turn, and prints the milliseconds from that call until it is mounted again.
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static double nowMs(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static dev_t deviceOf(const char* path) {
  struct stat found;
  return stat(path, &found) == 0 ? found.st_dev : 0;
}

// The first argument lies on the filesystem underneath the others.
int main(int count, char** paths) {
  const dev_t underneath = deviceOf(paths[1]);
  struct pollfd table = {open("/proc/self/mountinfo", O_RDONLY), POLLPRI, 0};
  for (int index = 2; index < count; index++) {
    usleep(50000);
    const double start = nowMs();
    if (umount2(paths[index], 0) != 0) return perror(paths[index]), 1;
    while (deviceOf(paths[index]) == underneath) {
      if (poll(&table, 1, 30000) <= 0) return fputs("it was not repaired\n", stderr), 1;
    }
    printf("%f\n", nowMs() - start);
  }
  return 0;
}
