// Runs a command, and makes one syscall of hoststate's threads fail, or kills the command at it.
//   injector COMMAND...
// The command keeps this pid. A child answers for its seccomp filter, and takes lines on stdin:
//   arm NAME N ERRNO   fails the Nth call of that name from now on; an ERRNO of 0 is SIGKILL
//   disarm             answers with the names of the calls since `arm`
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(list) (sizeof(list) / sizeof(*(list)))
#define CALL(name) \
  { SYS_##name, #name }

// These run the process itself, or can't fail. Every other call can be made to.
static const int spared[] = {
    SYS_futex,       SYS_mmap,          SYS_munmap,          SYS_mprotect,     SYS_madvise,
    SYS_brk,         SYS_mremap,        SYS_clone,           SYS_clone3,       SYS_exit,
    SYS_exit_group,  SYS_close,         SYS_rt_sigprocmask,  SYS_rt_sigaction, SYS_rt_sigreturn,
    SYS_epoll_pwait, SYS_rseq,          SYS_set_robust_list, SYS_prctl,        SYS_getpid,
    SYS_gettid,      SYS_getuid,        SYS_geteuid,         SYS_getgid,       SYS_getegid,
    SYS_umask,       SYS_clock_gettime, SYS_clock_nanosleep, SYS_sched_yield,  SYS_uname,
    SYS_sendmsg,     SYS_recvmsg,       SYS_execve};

// Any other call is named by its number.
static const struct {
  int number;
  const char* name;
} names[] = {CALL(openat),     CALL(openat2),       CALL(read),       CALL(pread64),
             CALL(write),      CALL(pwrite64),      CALL(statx),      CALL(newfstatat),
             CALL(fstatfs),    CALL(readlinkat),    CALL(getdents64), CALL(fcntl),
             CALL(flock),      CALL(fsync),         CALL(fdatasync),  CALL(ftruncate),
             CALL(mkdirat),    CALL(unlinkat),      CALL(renameat2),  CALL(linkat),
             CALL(symlinkat),  CALL(fchmod),        CALL(fchmodat),   CALL(fchown),
             CALL(fchownat),   CALL(fsetxattr),     CALL(mount),      CALL(umount2),
             CALL(move_mount), CALL(open_tree),     CALL(fsopen),     CALL(fsconfig),
             CALL(fsmount),    CALL(mount_setattr), CALL(ioctl),      CALL(name_to_handle_at)};

static char wanted[32], seen[1 << 16];
static int isArmed, left, error;
static size_t seenLength;

static void nameOf(int number, char* name) {
  sprintf(name, "%d", number);
  for (size_t i = 0; i < COUNT(names); i++)
    if (names[i].number == number) strcpy(name, names[i].name);
}

// Node aborts if it can't be woken, so a write to its eventfd is left alone.
static int isHoststates(const struct seccomp_notif* call) {
  char path[64], text[32] = "";
  sprintf(path, "/proc/%u/comm", call->pid);
  const int fd = open(path, O_RDONLY);
  const int isOurs = read(fd, text, sizeof text - 1) > 0 && !strcmp(text, "hoststate-call\n");
  close(fd);
  if (!isOurs || call->data.nr != SYS_write) return isOurs;
  sprintf(path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
  return readlink(path, text, 1) == 1 && text[0] == '/';
}

static void answerCall(int listener, pid_t command) {
  struct seccomp_notif call = {0};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) return;
  struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  if (isArmed && isHoststates(&call)) {
    char name[32];
    nameOf(call.data.nr, name);
    if (seenLength < sizeof seen - 40) seenLength += sprintf(seen + seenLength, "%s ", name);
    if (!strcmp(name, wanted) && --left == 0) {
      if (error == 0) _exit(kill(command, SIGKILL));
      answer.flags = 0;
      answer.error = -error;
    }
  }
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static void answerLine(void) {
  char line[128];
  if (!fgets(line, sizeof line, stdin)) _exit(0);
  isArmed = sscanf(line, "arm %31s %d %d", wanted, &left, &error) == 3;
  printf("%.*s\n", (int)seenLength, seen);
  fflush(stdout);
  seenLength = 0;
}

static void supervise(pid_t command, volatile int* shared) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (*shared == 0) usleep(100);
  const int listener = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, command, 0), *shared, 0);
  if (listener < 0) {
    perror("pidfd_getfd");
    _exit(kill(command, SIGKILL));
  }
  *shared = 0;
  struct pollfd fds[] = {{listener, POLLIN, 0}, {0, POLLIN, 0}};
  while (poll(fds, 2, -1) > 0 && !(fds[0].revents & POLLHUP)) {
    if (fds[0].revents) answerCall(listener, command);
    if (fds[1].revents) answerLine();
  }
  _exit(0);
}

static int installFilter(void) {
  struct sock_filter filter[COUNT(spared) + 3] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  for (size_t i = 0; i < COUNT(spared); i++)
    filter[i + 1] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, spared[i], COUNT(spared) - i, 0);
  filter[COUNT(spared) + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF);
  filter[COUNT(spared) + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
  struct sock_fprog program = {COUNT(filter), filter};
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

int main(int count, char** words) {
  if (count < 2) return 2;
  // The listener's number goes through memory, since the filter holds up a write.
  volatile int* shared =
      mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t command = getpid();
  if (fork() == 0) supervise(command, shared);
  const int listener = installFilter();
  if (listener < 0) return perror("seccomp"), 1;
  *shared = listener;
  while (*shared != 0) usleep(100);
  execvp(words[1], words + 1);
  return perror(words[1]), 1;
}
