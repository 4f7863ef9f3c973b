#pragma once

#include <cstddef>
#include <cstdint>

#include "base/result.h"

// What we use of libsystemd's ABI, declared here so that building needs none of its headers.
struct sd_bus;
struct sd_bus_message;
struct sd_bus_slot;
struct sd_journal;

namespace hoststate {

struct BusError {
  const char* name;
  const char* message;
  int needsFree;
};

using BusHandler = int (*)(sd_bus_message*, void*, BusError*);

// Each is `sd_` + its name. All are in libsystemd 230 and later.
// clang-format off
#define HOSTSTATE_SD_BUS(X)                                                             \
  X(int, bus_new, sd_bus**)                                                             \
  X(int, bus_set_address, sd_bus*, const char*)                                         \
  X(int, bus_set_bus_client, sd_bus*, int)                                              \
  X(int, bus_add_filter, sd_bus*, sd_bus_slot**, BusHandler, void*)                     \
  X(int, bus_start, sd_bus*)                                                            \
  X(int, bus_get_fd, sd_bus*)                                                           \
  X(int, bus_get_events, sd_bus*)                                                       \
  X(int, bus_get_timeout, sd_bus*, uint64_t*)                                           \
  X(int, bus_process, sd_bus*, sd_bus_message**)                                        \
  X(int, bus_send, sd_bus*, sd_bus_message*, uint64_t*)                                 \
  X(void, bus_close, sd_bus*)                                                           \
  X(sd_bus*, bus_unref, sd_bus*)                                                        \
  X(int, bus_message_new_method_call, sd_bus*, sd_bus_message**, const char*,           \
    const char*, const char*, const char*)                                              \
  X(sd_bus_message*, bus_message_unref, sd_bus_message*)                                \
  X(int, bus_message_append_basic, sd_bus_message*, char, const void*)                  \
  X(int, bus_message_append_array, sd_bus_message*, char, const void*, size_t)          \
  X(int, bus_message_read_array, sd_bus_message*, char, const void**, size_t*)          \
  X(int, bus_message_open_container, sd_bus_message*, char, const char*)                \
  X(int, bus_message_close_container, sd_bus_message*)                                  \
  X(int, bus_message_peek_type, sd_bus_message*, char*, const char**)                   \
  X(int, bus_message_read_basic, sd_bus_message*, char, void*)                          \
  X(int, bus_message_enter_container, sd_bus_message*, char, const char*)               \
  X(int, bus_message_exit_container, sd_bus_message*)                                   \
  X(int, bus_message_get_type, sd_bus_message*, uint8_t*)                               \
  X(int, bus_message_get_reply_cookie, sd_bus_message*, uint64_t*)                      \
  X(const char*, bus_message_get_destination, sd_bus_message*)                          \
  X(const char*, bus_message_get_sender, sd_bus_message*)                               \
  X(const char*, bus_message_get_interface, sd_bus_message*)                            \
  X(const char*, bus_message_get_signature, sd_bus_message*, int)                       \
  X(const char*, bus_message_get_path, sd_bus_message*)                                 \
  X(const char*, bus_message_get_member, sd_bus_message*)                               \
  X(const BusError*, bus_message_get_error, sd_bus_message*)

#define HOSTSTATE_SD_JOURNAL(X)                                                         \
  X(int, journal_open, sd_journal**, int)                                               \
  X(int, journal_open_directory_fd, sd_journal**, int, int)                             \
  X(int, journal_get_usage, sd_journal*, uint64_t*)                                     \
  X(int, journal_set_data_threshold, sd_journal*, size_t)                               \
  X(int, journal_add_conjunction, sd_journal*)                                          \
  X(int, journal_seek_head, sd_journal*)                                                \
  X(int, journal_seek_cursor, sd_journal*, const char*)                                 \
  X(int, journal_seek_realtime_usec, sd_journal*, uint64_t)                             \
  X(int, journal_test_cursor, sd_journal*, const char*)                                 \
  X(int, journal_get_cursor, sd_journal*, char**)                                       \
  X(int, journal_next, sd_journal*)                                                     \
  X(void, journal_restart_data, sd_journal*)                                            \
  X(int, journal_enumerate_data, sd_journal*, const void**, size_t*)                    \
  X(int, journal_get_timeout, sd_journal*, uint64_t*)                                   \
  X(int, journal_process, sd_journal*)                                                  \
  X(void, journal_close, sd_journal*)                                                   \
  X(int, journal_add_match, sd_journal*, const void*, size_t)                           \
  X(int, journal_add_disjunction, sd_journal*)                                          \
  X(int, journal_seek_tail, sd_journal*)                                                \
  X(int, journal_previous, sd_journal*)                                                 \
  X(int, journal_get_data, sd_journal*, const char*, const void**, size_t*)             \
  X(int, journal_get_realtime_usec, sd_journal*, uint64_t*)                             \
  X(int, journal_get_monotonic_usec, sd_journal*, uint64_t*, void*)                     \
  X(void, journal_flush_matches, sd_journal*)                                           \
  X(int, journal_get_fd, sd_journal*)                                                   \
  X(int, journal_wait, sd_journal*, uint64_t)
// clang-format on

#define HOSTSTATE_DECLARE(Return, name, ...) Return (*name)(__VA_ARGS__);
struct SdBus {
  const char* fileName;
  HOSTSTATE_SD_BUS(HOSTSTATE_DECLARE)
};
struct SdJournal {
  HOSTSTATE_SD_JOURNAL(HOSTSTATE_DECLARE)
};
#undef HOSTSTATE_DECLARE

// From libsystemd, or else from libelogind or basu, which have copies of its sd-bus.
Result<SdBus> loadSdBus();
Result<SdJournal> loadSdJournal();

// A time that the library gives, as the timeout of poll(2).
int millisecondsUntil(uint64_t monotonicUsec);

}  // namespace hoststate
