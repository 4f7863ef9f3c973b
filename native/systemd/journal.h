#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/root.h"
#include "systemd/library.h"

namespace hoststate {

struct JournalSource {
  // It is read from outside: the library may load others, to decompress an entry.
  RootPtr root;
  // FIELD=value words that an entry must all have, but of one field any. An empty word starts an
  // alternative, and "&" a further condition.
  std::vector<std::string> matches;
};

// It must stay on the thread that opened it. See sd_journal_open(3).
using Journal = std::unique_ptr<sd_journal, void (*)(sd_journal*)>;
Result<Journal> openJournal(const SdJournal& sd, const JournalSource& source);

// "FIELD=value" of the present entry, or empty. It lasts until the next call on the journal.
std::string_view readField(const SdJournal& sd, sd_journal* journal, const std::string& name);

struct JournalQuery {
  JournalSource source;
  uint64_t sinceUsec;  // wall clock
  size_t maxLines;
  // journald writes a little after the fact. With any of these, wait up to `waitMs` for an entry
  // that has a field which starts with one of them, and then until no more entries come.
  std::vector<std::string> awaited;
  uint64_t waitMs;
  // Unless empty, it is sent to journald first, and so is written after all that was sent before.
  std::string entry;
};

// The last messages that match, oldest first.
Result<std::vector<std::string>> readJournal(const JournalQuery& query);

// The ids of the boots that the journal has, oldest first.
Result<std::vector<std::string>> listBoots(const JournalSource& source);

}  // namespace hoststate
