#include "systemd/journal_reader.h"

#include <fnmatch.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <new>

#include "base/thread.h"
#include "systemd/message.h"

namespace hoststate {
namespace {

// Parsing this much takes the event loop a few milliseconds.
constexpr size_t kBatchBytes = 256 * 1024;

Failure failureOf(int code) { return Failure{-code, "sd_journal_next"}; }

// As the timeout of poll(2), for a time on the wall clock.
int millisecondsLeft(uint64_t usec) {
  if (usec == UINT64_MAX) return -1;
  // Not system_clock, which on 32 bits ends in 2038.
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  const uint64_t now = static_cast<uint64_t>(time.tv_sec) * 1000000 + time.tv_nsec / 1000;
  return usec < now ? 0 : static_cast<int>(std::min<uint64_t>((usec - now) / 1000 + 1, INT_MAX));
}

class Position {
 public:
  Position(const SdJournal& sd, sd_journal* journal, const JournalReader::Options& options)
      : sd_(sd), journal_(journal), options_(options) {}

  // To just before the first entry that is wanted.
  Status seek() {
    int code;
    if (!options_.cursor.empty()) {
      code = sd_.journal_seek_cursor(journal_, options_.cursor.c_str());
      if (code < 0) return Failure{-code, "sd_journal_seek_cursor"};
    } else if (options_.lines >= 0) {
      code = seekFromEnd();
    } else {
      code = options_.sinceUsec > 0 ? sd_.journal_seek_realtime_usec(journal_, options_.sinceUsec)
                                    : sd_.journal_seek_head(journal_);
    }
    return code < 0 ? Status(failureOf(code)) : Done{};
  }

  // Appends entries, each after a comma.
  Status read(std::string& json) {
    while (json.size() < kBatchBytes && !hasEnded_) {
      const int code = sd_.journal_next(journal_);
      if (code <= 0) return code < 0 ? Status(failureOf(code)) : Done{};
      const bool isCursor = !options_.cursor.empty() && !hasBegun_ &&
                            sd_.journal_test_cursor(journal_, options_.cursor.c_str()) > 0;
      // Only until the first: a clock that is set back must not hide what follows.
      if (isCursor || (!hasBegun_ && time() < options_.sinceUsec)) continue;
      hasBegun_ = true;
      hasEnded_ = time() > options_.untilUsec;
      if (hasEnded_ || !isOfUnit()) continue;
      if (Status appended = append(json); !appended) return appended;
    }
    return Done{};
  }

 private:
  uint64_t time() const {
    uint64_t usec = 0;
    sd_.journal_get_realtime_usec(journal_, &usec);
    return usec;
  }

  // The call fails for an entry of another boot.
  bool isNew() const {
    uint64_t usec = 0;
    return sd_.journal_get_monotonic_usec(journal_, &usec, nullptr) >= 0 &&
           usec >= options_.newSinceUsec;
  }

  int seekFromEnd() {
    int code = sd_.journal_seek_tail(journal_);
    for (int64_t passed = 0; code >= 0 && (code = sd_.journal_previous(journal_)) > 0;) {
      if (options_.newSinceUsec > 0) {
        if (!isNew()) return 0;
      } else if (time() < options_.sinceUsec ||
                 (time() <= options_.untilUsec && isOfUnit() && passed++ == options_.lines)) {
        return 0;
      }
    }
    return code < 0 ? code : sd_.journal_seek_head(journal_);
  }

  bool matches(const std::string& field) const {
    const std::string found(readField(sd_, journal_, field));
    return !found.empty() &&
           std::any_of(options_.patterns.begin(), options_.patterns.end(), [&](const auto& one) {
             return fnmatch(one.c_str(), found.c_str() + field.size() + 1, FNM_NOESCAPE) == 0;
           });
  }

  bool hasAll(std::string_view needed) const {
    while (!needed.empty()) {
      const std::string_view word = needed.substr(1, needed.find(' ', 1) - 1);
      if (readField(sd_, journal_, std::string(word.substr(0, word.find('=')))) != word)
        return false;
      needed.remove_prefix(word.size() + 1);
    }
    return true;
  }

  bool isOfUnit() const {
    const auto namesUnit = [&](const std::string& rule) {
      const std::string field = rule.substr(0, rule.find(' '));
      return matches(field) && hasAll(std::string_view(rule).substr(field.size()));
    };
    const auto& rules = options_.unitFields;
    return options_.patterns.empty() || std::any_of(rules.begin(), rules.end(), namesUnit);
  }

  Status append(std::string& json) const {
    char* cursor = nullptr;
    if (const int code = sd_.journal_get_cursor(journal_, &cursor); code < 0)
      return failureOf(code);
    json += ",[";
    appendQuoted(std::unique_ptr<char, void (*)(void*)>(cursor, std::free).get(), json);
    json += ',' + std::to_string(time()) + ",{";
    const void* data;
    size_t size;
    int code;
    sd_.journal_restart_data(journal_);
    while ((code = sd_.journal_enumerate_data(journal_, &data, &size)) > 0) {
      const std::string_view field(static_cast<const char*>(data), size);
      const size_t equals = field.find('=');
      if (equals == field.npos) continue;
      if (json.back() != '{') json += ',';
      appendQuoted(field.substr(0, equals), json);
      json += ':';
      appendQuoted(field.substr(equals + 1), json);
    }
    json += "}]";
    // A damaged entry keeps the fields that could be read, and is no reason to lose the later ones.
    return code == -ENOMEM ? Status(failureOf(code)) : Done{};
  }

  const SdJournal& sd_;
  sd_journal* const journal_;
  const JournalReader::Options& options_;
  bool hasBegun_ = false;
  bool hasEnded_ = false;
};

}  // namespace

Result<std::shared_ptr<JournalReader>> JournalReader::open(Options options) {
  const auto reader = std::make_shared<JournalReader>();
  reader->wakeup_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!reader->wakeup_) return lastFailure("eventfd");
  const Status started = startAbandonableThread("hoststate-log", [reader, options] {
    try {
      if (const Status ended = reader->run(options); !ended) options.onBatch(ended.failure());
    } catch (const std::bad_alloc&) {
      options.onBatch(Failure{ENOMEM, "malloc"});
    }
  });
  if (!started) return started.failure();
  return reader;
}

void JournalReader::signal(Want want) {
  want_ = want;
  eventfd_write(wakeup_.get(), 1);
}

Status JournalReader::run(const Options& options) {
  const Result<SdJournal> sd = loadSdJournal();
  if (!sd) return sd.failure();
  const Result<Journal> opened = openJournal(*sd, options.source);
  if (!opened) return opened.failure();
  sd_journal* const journal = opened->get();
  // The fd is inotify's, and tells of rotated files too. It must be armed before the first read.
  const int changes = options.follows ? sd->journal_get_fd(journal) : -1;
  if (options.follows && changes < 0) return Failure{-changes, "sd_journal_get_fd"};
  uint64_t bytes = 0;
  if (sd->journal_get_usage(journal, &bytes) >= 0 && bytes == 0) {
    return Failure{ENODATA, "sd_journal_open"};
  }
  sd->journal_set_data_threshold(journal, 0);
  Position position(*sd, journal, options);
  if (Status sought = position.seek(); !sought) return sought;

  // The next batch is read while the consumer has the last.
  for (std::string json;;) {
    const int leftMs = millisecondsLeft(options.untilUsec);
    if (Status read = position.read(json); !read) return read;
    Want want = want_;
    if (want == Want::kEnd) return Done{};
    const bool isDue =
        want == Want::kAnswer || (want == Want::kEntries && (!json.empty() || leftMs == 0));
    if (isDue && want_.compare_exchange_strong(want, Want::kNothing)) {
      json.replace(0, 1, "[");
      options.onBatch(std::exchange(json, {}) + ']');
      continue;
    }
    uint64_t until = UINT64_MAX;
    if (options.follows) sd->journal_get_timeout(journal, &until);
    pollfd fds[] = {{wakeup_.get(), POLLIN, 0}, {changes, POLLIN, 0}};
    // As an unsigned number, the -1 of "no limit" is the longest.
    const int waitMs = static_cast<int>(
        std::min<unsigned>(millisecondsUntil(until), want == Want::kEntries ? leftMs : -1));
    if (poll(fds, 2, waitMs) < 0 && errno != EINTR) return lastFailure("poll");
    eventfd_t count;
    eventfd_read(wakeup_.get(), &count);
    if (const int code = options.follows ? sd->journal_process(journal) : 0; code < 0) {
      return failureOf(code);
    }
  }
}

}  // namespace hoststate
