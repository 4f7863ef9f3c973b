#pragma once

#include <atomic>
#include <functional>

#include "systemd/journal.h"

namespace hoststate {

// Reads the journal on a thread of its own, one batch each time that it is asked, so a slow
// consumer costs no memory. No method waits.
class JournalReader {
 public:
  struct Options {
    JournalSource source;
    // Unless empty, an entry must be of or about a unit that one of these matches; see fnmatch(3).
    std::vector<std::string> patterns;
    // Where an entry may name its unit: a field, and after each space a FIELD=value that it needs.
    std::vector<std::string> unitFields;
    bool follows;
    // Where to start: after the cursor, else so many entries from the end, and not before that
    // time.
    std::string cursor;
    int64_t lines;  // -1: all
    uint64_t sinceUsec;
    // The first entry after this time ends it, and so does that time itself when following.
    uint64_t untilUsec;
    // Unless 0, start at this time of the monotonic clock, which is never set back.
    uint64_t newSinceUsec;
    // Called on that thread, with a JSON array of [cursor, microseconds, {fields}] or, at last, a
    // failure: ENODATA if there is no journal file to be read.
    std::function<void(Result<std::string>)> onBatch;
  };

  static Result<std::shared_ptr<JournalReader>> open(Options options);

  // Without `waits`, the batch is empty at the end of the journal. With it, only at `untilUsec`.
  void request(bool waits) { signal(waits ? Want::kEntries : Want::kAnswer); }
  void close() { signal(Want::kEnd); }

 private:
  enum class Want { kNothing, kAnswer, kEntries, kEnd };

  void signal(Want want);
  Status run(const Options& options);

  Fd wakeup_;
  std::atomic<Want> want_{Want::kNothing};
};

}  // namespace hoststate
