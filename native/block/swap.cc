#include "block/swap.h"

#include <fcntl.h>
#include <unistd.h>

#include <string_view>

#include "base/syscalls.h"

namespace hoststate::block {
namespace {

// It ends the first page.
constexpr std::string_view kSignature = "SWAPSPACE2";
constexpr off_t kSmallestPage = 4096, kLargestPage = 65536, kLastPageField = 1028;

Result<fs::Opened> openSeen(const std::string& path, const fs::Seen& seen, const char* syscall) {
  Result<fs::Opened> area = fs::withStatus(fs::openPath(path), path);
  if (!area) return fs::lostSight(area.failure());
  if (Status same = fs::requireSeen(*area, seen, syscall, path); !same) return same.failure();
  return area;
}

std::string signatureAt(const Fd& area, off_t pageBytes) {
  std::string signature(kSignature.size(), '\0');
  const ssize_t length =
      pread(area.get(), signature.data(), signature.size(), pageBytes - kSignature.size());
  return length > 0 ? signature : "";
}

std::string findFaultInHeader(const Fd& opened, const std::string& path) {
  const Result<Fd> area = fs::reopen(opened, O_RDONLY, path);
  if (!area) return "";
  const off_t own = sysconf(_SC_PAGESIZE);
  if (signatureAt(*area, own) == kSignature) {
    uint32_t lastPage = 0;
    const bool isCut = pread(area->get(), &lastPage, sizeof lastPage, kLastPageField) > 0 &&
                       lastPage >= lseek(area->get(), 0, SEEK_END) / own;
    return isCut ? "it is shorter than its header says; run mkswap on it again" : "";
  }
  for (off_t page = kSmallestPage; page <= kLargestPage; page *= 2) {
    if (signatureAt(*area, page) != kSignature) continue;
    return "it was made for a page size of " + std::to_string(page) +
           " bytes, and this kernel has " + std::to_string(own) + "; run mkswap on it again";
  }
  return "";
}

bool isHibernationMark(std::string_view signature) {
  for (const std::string_view mark : {"S1SUSPEND", "S2SUSPEND", "ULSUSPEND", "LINHIB0001"}) {
    if (signature.substr(0, mark.size()) == mark) return true;
  }
  return false;
}

}  // namespace

Status switchSwap(const std::string& path, const fs::Seen& seen, std::optional<int> flags) {
  const char* syscall = flags ? "swapon" : "swapoff";
  const Result<fs::Opened> area = openSeen(path, seen, syscall);
  if (!area) return area.failure();
  const std::string name = area->fd.procPath();
  const Syscall which = flags ? Syscall::kSwapon : Syscall::kSwapoff;
  if (callKernel(which, name.c_str(), flags.value_or(0)) == 0) return Done{};
  Failure failure = lastFailure(syscall, path);
  if (flags && failure.code == EINVAL) failure.detail = findFaultInHeader(area->fd, path);
  return failure;
}

Status clearHibernationMark(const std::string& path, const fs::Seen& seen) {
  const Result<fs::Opened> opened = openSeen(path, seen, "open");
  if (!opened) return opened.failure();
  const int claim = S_ISBLK(opened->status.st_mode) ? O_EXCL : 0;
  const Result<Fd> area = fs::reopen(opened->fd, O_RDWR | claim, path);
  if (!area) return area.failure();
  const off_t page = sysconf(_SC_PAGESIZE);
  const std::string signature = signatureAt(*area, page);
  if (signature == kSignature) {
    return fs::changedMeanwhile("write", path, "someone else has just cleared its mark");
  }
  if (!isHibernationMark(signature)) {
    return Failure{EINVAL, "write", path,
                   "another kind of kernel hibernated there; run mkswap on it"};
  }
  if (pwrite(area->get(), kSignature.data(), kSignature.size(), page - kSignature.size()) < 0 ||
      fsync(area->get()) < 0) {
    return lastFailure("write", path);
  }
  return Done{};
}

}  // namespace hoststate::block
