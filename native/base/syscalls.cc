#include "base/syscalls.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <iterator>
#include <mutex>

#include "base/result.h"

namespace hoststate {
namespace {

// On a 32-bit machine the plain names take 16-bit ids and 32-bit offsets.
#ifdef SYS_setfsuid32
constexpr long kSetfsuid = SYS_setfsuid32, kSetfsgid = SYS_setfsgid32, kSendfile = SYS_sendfile64;
constexpr long kFchown = SYS_fchown32;
#else
constexpr long kSetfsuid = SYS_setfsuid, kSetfsgid = SYS_setfsgid, kSendfile = SYS_sendfile;
constexpr long kFchown = SYS_fchown;
#endif

struct Description {
  const char* name;
  long number;
  // The kernel checks a capability before the arguments, so EPERM says nothing about a filter.
  bool checksPrivilegeFirst = false;
  // Of the trial call, which must do nothing. The other arguments are all -1, which is invalid.
  long first = -1, second = -1;
};

// The numbers from 424 on are the same on every architecture, and absent from older headers.
constexpr Description kSyscalls[] = {
    {"statx", SYS_statx},
    {"openat2", 437},
    {"renameat2", SYS_renameat2},
    {"name_to_handle_at", SYS_name_to_handle_at},
    {"copy_file_range", SYS_copy_file_range},
    {"sendfile", kSendfile},
    {"listmount", 458},
    {"statmount", 457},
    {"fanotify_init", SYS_fanotify_init, true},
    {"fanotify_mark", SYS_fanotify_mark},
    {"open_tree", 428},
    {"move_mount", 429, true},
    {"mount_setattr", 442},
    {"fsopen", 430, true},
    {"fsconfig", 431},
    {"fsmount", 432, true},
    {"pivot_root", SYS_pivot_root, true},
    {"unshare", SYS_unshare, false, 0},
    {"fchownat", SYS_fchownat},
    {"fchown", kFchown},
    {"inotify_init1", SYS_inotify_init1},
    {"setfsuid", kSetfsuid},
    {"setfsgid", kSetfsgid},
    {"capset", SYS_capset},
    {"setns", SYS_setns, false, -1, CLONE_NEWNS},
    {"chroot", SYS_chroot},
    {"mount", SYS_mount},
    {"umount2", SYS_umount2},
    {"swapon", SYS_swapon},
    {"swapoff", SYS_swapoff, true},
};
constexpr size_t kCount = std::size(kSyscalls);
static_assert(kCount == static_cast<size_t>(Syscall::kSwapoff) + 1);

enum State : char {
  kUnknown,
  kSafe,  // it doesn't kill, but may yet be refused
  kAllowed,
  kMissing,
  kRefused,
  kFatal,
};
std::atomic<State> states[kCount];

bool isOptional(size_t index) { return index < static_cast<size_t>(Syscall::kUnshare); }

// A sanitizer's locks may have been held by another thread when the child was made.
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

// Gives the errno, or 0.
UNINSTRUMENTED int makeTrialCall(size_t index) {
  const Description& one = kSyscalls[index];
  return syscall(one.number, one.first, one.second, -1L, -1L, -1L, -1L) == -1 ? errno : 0;
}

bool isRefusal(size_t index, int code) {
  return code == EACCES || (code == EPERM && !kSyscalls[index].checksPrivilegeFirst);
}

struct Trials {
  // The index of the call that killed the child, or kCount.
  volatile size_t reached;
  volatile int codes[kCount];
};

UNINSTRUMENTED void tryUntilKilled(size_t from, Trials* trials) {
  syscall(SYS_prctl, PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
  syscall(SYS_prctl, PR_SET_NAME, "hoststate-probe", 0L, 0L, 0L);
  for (size_t index = from; index < kCount; ++index) {
    trials->reached = index;
    trials->codes[index] = makeTrialCall(index);
  }
  trials->reached = kCount;
  syscall(SYS_exit_group, 0L);
}

// The child shares our table of fds, so that it holds no file or mount open. It has no exit signal,
// so the program's own SIGCHLD handler and waitpid never meet it.
UNINSTRUMENTED long startTrials(size_t from, Trials* trials) {
  constexpr long kFlags = CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED;
#ifdef __s390__
  const long child = syscall(SYS_clone, 0L, kFlags, 0L, 0L, 0L);
#else
  const long child = syscall(SYS_clone, kFlags, 0L, 0L, 0L, 0L);
#endif
  if (child == 0) tryUntilKilled(from, trials);
  return child;
}

void learn(size_t index, State state) {
  State unknown = kUnknown;
  states[index].compare_exchange_strong(unknown, state);
}

// What a filter does with a syscall can't be asked, so a copy of this thread tries them in turn.
void learnFromChild(size_t from) {
  void* const page =
      mmap(nullptr, sizeof(Trials), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  auto* const trials = static_cast<Trials*>(page);
  trials->reached = SIZE_MAX;
  // No handler of the program's may run in the child.
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const long child = startTrials(from, trials);
  if (child > 0) retryInterrupted([child] { return waitpid(child, nullptr, __WALL); });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);

  // ENOSYS proves nothing here: a filter that hands calls to a tracer gives it to the child.
  const size_t reached = trials->reached;
  for (size_t index = from; reached != SIZE_MAX && index < reached; ++index) {
    learn(index, isRefusal(index, trials->codes[index]) ? kRefused : kSafe);
  }
  if (reached < kCount) learn(reached, kFatal);
  munmap(page, sizeof(Trials));
}

// One child serves all syscalls up to the first that is fatal. A later one gets a child of its own
// when it is first wanted, since the kernel logs each kill.
void probe(size_t index) {
  if (!hasSeccompFilter()) return learn(index, kSafe);
  // Never destroyed: abandoned threads may use it while the process exits.
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  for (const size_t from : {size_t{0}, index}) {
    if (states[index] == kUnknown && states[from] == kUnknown) learnFromChild(from);
  }
  // Without a child, what is optional is left alone, and what was asked for is tried.
  learn(index, isOptional(index) ? kRefused : kSafe);
}

State stateOf(size_t index) {
  if (states[index] == kUnknown) probe(index);
  return states[index];
}

// Tells a refusal of the syscall from one of what it was called on. It leaves errno alone.
State askKernel(size_t index) {
  const int before = errno;
  const int code = makeTrialCall(index);
  errno = before;
  return code == ENOSYS ? kMissing : isRefusal(index, code) ? kRefused : kAllowed;
}

}  // namespace

bool hasSeccompFilter() {
  static const bool has = prctl(PR_GET_SECCOMP) > 0;
  return has;
}

bool isAllowed(Syscall syscall) {
  const auto index = static_cast<size_t>(syscall);
  if (stateOf(index) <= kAllowed) return true;
  errno = isOptional(index) ? ENOSYS : EPERM;
  return false;
}

void markRefused(Syscall syscall) { states[static_cast<size_t>(syscall)] = kRefused; }

long callWithWords(Syscall which, long a, long b, long c, long d, long e, long f) {
  if (!isAllowed(which)) return -1;
  const auto index = static_cast<size_t>(which);
  const long result = syscall(kSyscalls[index].number, a, b, c, d, e, f);
  if (result == -1 && (errno == ENOSYS || errno == EPERM || errno == EACCES) && isOptional(index)) {
    if (states[index] == kSafe) states[index] = askKernel(index);
    // It sets errno.
    (void)isAllowed(which);
  }
  return result;
}

const char* availabilityOf(const std::string& name) {
  for (size_t index = 0; index < kCount; ++index) {
    if (name != kSyscalls[index].name) continue;
    const State known = stateOf(index);
    const State state = known == kSafe && isOptional(index) ? askKernel(index) : known;
    if (state <= kAllowed) return "allowed";
    return state == kFatal ? "fatal" : state == kRefused ? "refused" : "missing";
  }
  return "missing";
}

}  // namespace hoststate
