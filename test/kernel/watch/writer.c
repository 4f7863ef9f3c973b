// Writes a file in ways that leave its stats as they are.
//   writer long FILE BYTES   sets the size, then fills the file with "x" in one write
//   writer map FILE          maps 4,096 bytes; stores each character of its input and echoes it
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const int isLong = strcmp(argv[1], "long") == 0;
  const ssize_t bytes = isLong ? atol(argv[3]) : 4096;
  char* data = isLong ? memset(malloc(bytes), 'x', bytes) : NULL;
  const int fd = open(argv[2], O_RDWR | O_CREAT, 0644);
  if (fd < 0 || (lseek(fd, 0, SEEK_END) != bytes && ftruncate(fd, bytes) != 0)) return 1;
  if (isLong) return pwrite(fd, data, bytes, 0) != bytes;
  data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  for (char next; read(0, &next, 1) == 1 && write(1, memset(data, next, 1), 1) == 1;) continue;
  return 0;
}
