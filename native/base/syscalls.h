#pragma once

#include <string>

// The syscalls that a kernel may lack or a seccomp filter may forbid. None is made until it is
// known that the filter won't kill the process for it.
namespace hoststate {

// In the order of the table in syscalls.cc.
enum class Syscall {
  // Optional: there is a plain way without each.
  kStatx,
  kOpenat2,
  kRenameat2,
  kNameToHandleAt,
  kCopyFileRange,
  kSendfile,
  kListmount,
  kStatmount,
  kFanotifyInit,
  kFanotifyMark,
  kOpenTree,
  kMoveMount,
  kMountSetattr,
  kFsopen,
  kFsconfig,
  kFsmount,
  kPivotRoot,
  // Needed for what was asked.
  kUnshare,
  kFchownat,
  kFchown,
  kInotifyInit1,
  kSetfsuid,
  kSetfsgid,
  kCapset,
  kSetns,
  kChroot,
  kMount,
  kUmount2,
  kSwapon,
  kSwapoff,
};

// If not, errno is ENOSYS for an optional syscall, whatever the reason, and EPERM for any other.
bool isAllowed(Syscall syscall);

// For a refusal that only the caller can tell from an ordinary error. It lasts for the process.
void markRefused(Syscall syscall);

long callWithWords(Syscall syscall, long = 0, long = 0, long = 0, long = 0, long = 0, long = 0);

// syscall(2), or -1 as `isAllowed` says. An optional one that turns out to be refused as a whole
// fails with ENOSYS too, and is not made again. Each argument must fit in a long.
template <typename... Arguments>
long callKernel(Syscall syscall, Arguments... arguments) {
  return callWithWords(syscall, (long)arguments...);
}

bool hasSeccompFilter();

// "allowed", "missing" from the kernel or hidden by a filter, "refused", or "fatal" to call.
const char* availabilityOf(const std::string& name);

}  // namespace hoststate
