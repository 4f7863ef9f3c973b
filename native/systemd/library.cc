#include "systemd/library.h"

#include <time.h>

#include <algorithm>
#include <climits>

#include "base/library.h"

namespace hoststate {

#define HOSTSTATE_RESOLVE(Return, name, ...) \
  sd.name = library.find<Return(__VA_ARGS__)>("sd_" #name);

Result<SdBus> loadSdBus() {
  Library library({"libsystemd.so.0", "libelogind.so.0", "libbasu.so.0"});
  SdBus sd;
  sd.fileName = library.fileName();
  HOSTSTATE_SD_BUS(HOSTSTATE_RESOLVE)
  if (const Status loaded = library.status(); !loaded) return loaded.failure();
  return sd;
}

Result<SdJournal> loadSdJournal() {
  Library library("libsystemd.so.0");
  SdJournal sd;
  HOSTSTATE_SD_JOURNAL(HOSTSTATE_RESOLVE)
  if (const Status loaded = library.status(); !loaded) return loaded.failure();
  // Since version 246. It passes over a field that can't be decoded, where the other one stops.
  const auto lenient =
      library.find<int(sd_journal*, const void**, size_t*)>("sd_journal_enumerate_available_data");
  if (lenient) sd.journal_enumerate_data = lenient;
  return sd;
}

int millisecondsUntil(uint64_t monotonicUsec) {
  if (monotonicUsec == UINT64_MAX) return -1;
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const uint64_t now = static_cast<uint64_t>(time.tv_sec) * 1000000 + time.tv_nsec / 1000;
  if (monotonicUsec <= now) return 0;
  return static_cast<int>(std::min<uint64_t>((monotonicUsec - now + 999) / 1000, INT_MAX));
}

}  // namespace hoststate
