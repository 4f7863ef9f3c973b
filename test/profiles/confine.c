// Runs a command under a seccomp filter.
//   confine OTHERS ACTION NUMBERS COMMAND...
// The syscalls in the comma-separated NUMBERS get ACTION, and the rest get OTHERS. Each is `allow`,
// `kill` or an errno.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct sock_filter answer(const char* word) {
  const unsigned action = !strcmp(word, "allow")  ? SECCOMP_RET_ALLOW
                          : !strcmp(word, "kill") ? SECCOMP_RET_KILL_PROCESS
                                                  : SECCOMP_RET_ERRNO | atoi(word);
  return (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

int main(int argc, char** argv) {
  static struct sock_filter steps[BPF_MAXINSNS] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  struct sock_fprog program = {1, steps};
  if (argc < 5) return 2;
  for (char* number = strtok(argv[3], ","); number; number = strtok(NULL, ",")) {
    steps[program.len++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(number), 0, 1);
    steps[program.len++] = answer(argv[2]);
  }
  steps[program.len++] = answer(argv[1]);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
    return perror("seccomp"), 126;
  execvp(argv[4], argv + 4);
  return perror(argv[4]), 127;
}
