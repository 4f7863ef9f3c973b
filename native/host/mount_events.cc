#include "host/mount_events.h"

#include <cerrno>
#include <cstring>

#include "base/fanotify.h"

namespace hoststate::host {
namespace {

// Absent from older headers.
constexpr unsigned kReportMounts = 0x4000, kMarkNamespace = 0x110;
constexpr uint64_t kAttach = 0x1000000, kDetach = 0x2000000;
constexpr uint8_t kMountRecord = 7;

struct Event {
  fanotify_event_metadata metadata;
  uint8_t recordType, padding[7];
  uint64_t uniqueId;
};

}  // namespace

Fd openMountEvents(const RootPtr& root) {
  const Fd own(root ? -1 : open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
  const Fd& space = root ? root->mountNamespace : own;
  if (!space) return {};
  Result<Fd> events = openFanotify(kReportMounts);
  const bool isMarked = events && fanotify_mark(events->get(), FAN_MARK_ADD | kMarkNamespace,
                                                kAttach | kDetach, space.get(), nullptr) == 0;
  return isMarked ? std::move(*events) : Fd();
}

bool readMountEvents(const Fd& events, std::vector<uint64_t>& ids) {
  char bytes[8192];
  bool isWhole = true;
  for (;;) {
    const ssize_t length = read(events.get(), bytes, sizeof bytes);
    if (length <= 0) return isWhole && errno == EAGAIN;
    for (ssize_t at = 0; at < length;) {
      Event event{};
      std::memcpy(&event.metadata, bytes + at, sizeof event.metadata);
      if (event.metadata.event_len >= sizeof event) std::memcpy(&event, bytes + at, sizeof event);
      if (event.recordType == kMountRecord) {
        ids.push_back(event.uniqueId);
      } else {
        isWhole = false;
      }
      at += event.metadata.event_len;
    }
    if (static_cast<size_t>(length) < sizeof bytes / 2) return isWhole;
  }
}

}  // namespace hoststate::host
