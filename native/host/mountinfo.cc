#include "host/mountinfo.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/utsname.h>

#include <cstdint>
#include <cstdio>

#include "base/root.h"
#include "fs/contents.h"

namespace hoststate::host {
namespace {

constexpr char kPath[] = "/proc/self/mountinfo";

// Before Linux 5.8 a read could skip a mount while others came and went.
int readsForOneTable() {
  utsname system;
  int major = 0, minor = 0;
  if (uname(&system) == 0) std::sscanf(system.release, "%d.%d", &major, &minor);
  return major > 5 || (major == 5 && minor >= 8) ? 1 : 5;
}

}  // namespace

std::vector<std::string_view> splitLines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t end; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    lines.push_back(text.substr(0, end));
  }
  return lines;
}

std::string_view fieldOf(std::string_view line, int index) {
  for (int field = 0; field < index; ++field) line.remove_prefix(line.find(' ') + 1);
  return line.substr(0, line.find(' '));
}

std::string unescapeField(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    if (field[at] != '\\' || at + 3 >= field.size()) {
      text += field[at];
      continue;
    }
    text += static_cast<char>((field[at + 1] & 3) << 6 | (field[at + 2] & 7) << 3 |
                              (field[at + 3] & 7));
    at += 3;
  }
  return text;
}

Status Mountinfo::open() {
  const std::string path = currentRoot() ? ownPath("/proc/thread-self/mountinfo") : kPath;
  if (!fd_) fd_.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd_ ? Status(Done{}) : lastFailure("open", kPath);
}

bool Mountinfo::changed() {
  pollfd request{fd_.get(), POLLPRI, 0};
  return !fd_ || retryInterrupted([&] { return poll(&request, 1, 0); }) != 0;
}

Result<std::string> Mountinfo::read() {
  if (Status opened = open(); !opened) return opened.failure();
  changed();
  // A change during the last read is left for the next call to notice.
  static const int kReads = readsForOneTable();
  for (int reads = 1;; ++reads) {
    if (lseek(fd_.get(), 0, SEEK_SET) < 0) return lastFailure("lseek", kPath);
    Result<std::string> text = fs::readAll(fd_, SIZE_MAX, kPath);
    if (!text || reads == kReads || !changed()) return text;
  }
}

}  // namespace hoststate::host
