#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

namespace hoststate {

struct JournalQuery {
  // FIELD=value words that an entry must all have. An empty word starts an alternative.
  std::vector<std::string> matches;
  uint64_t sinceUsec;  // wall clock
  size_t maxLines;
  // journald writes a little after the fact. With any of these, wait up to `waitMs` for an entry
  // that has a field which starts with one of them, and then until no more entries come.
  std::vector<std::string> awaited;
  uint64_t waitMs;
};

// The last messages that match, oldest first. See sd_journal_open(3).
Result<std::vector<std::string>> readJournal(const JournalQuery& query);

}  // namespace hoststate
