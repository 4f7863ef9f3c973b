#include "systemd/journal.h"

#include <algorithm>
#include <chrono>

#include "systemd/notify.h"

namespace hoststate {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr int kLocalOnly = 1, kOsRoot = 1 << 4;
constexpr size_t kMaxLineBytes = 1000;
// journald announces its writes at most four times a second, so quiet is judged by reading again.
constexpr microseconds kQuiet = std::chrono::milliseconds(50);

struct Tail {
  std::vector<std::string> lines;
  bool hasAwaited = false;
};

Tail readTail(const SdJournal& sd, sd_journal* journal, const JournalQuery& query) {
  const std::string message = "MESSAGE";
  Tail tail;
  sd.journal_seek_tail(journal);
  while (tail.lines.size() < query.maxLines && sd.journal_previous(journal) > 0) {
    uint64_t time = 0;
    if (sd.journal_get_realtime_usec(journal, &time) < 0 || time < query.sinceUsec) break;
    for (const std::string& start : query.awaited) {
      const std::string_view field = readField(sd, journal, start.substr(0, start.find('=')));
      tail.hasAwaited |= field.substr(0, start.size()) == start;
    }
    const std::string_view field = readField(sd, journal, message);
    if (!field.empty()) tail.lines.emplace_back(field.substr(message.size() + 1, kMaxLineBytes));
  }
  std::reverse(tail.lines.begin(), tail.lines.end());
  return tail;
}

Status addMatches(const SdJournal& sd, sd_journal* journal, const JournalSource& source) {
  for (const std::string& match : source.matches) {
    const int code = match.empty()  ? sd.journal_add_disjunction(journal)
                     : match == "&" ? sd.journal_add_conjunction(journal)
                                    : sd.journal_add_match(journal, match.data(), match.size());
    if (code < 0) return Failure{-code, "sd_journal_add_match", {}, match};
  }
  return Done{};
}

}  // namespace

std::string_view readField(const SdJournal& sd, sd_journal* journal, const std::string& name) {
  const void* data;
  size_t size;
  if (sd.journal_get_data(journal, name.c_str(), &data, &size) < 0) return {};
  return {static_cast<const char*>(data), size};
}

Result<Journal> openJournal(const SdJournal& sd, const JournalSource& source) {
  sd_journal* opened = nullptr;
  const int code =
      source.root ? sd.journal_open_directory_fd(&opened, source.root->directory.get(), kOsRoot)
                  : sd.journal_open(&opened, kLocalOnly);
  // Debian's libelogind also goes by libsystemd's name, and only pretends to have these calls.
  if (code == -ENOSYS) return Failure{ELIBACC, "dlopen", "libsystemd.so.0", "it is elogind's"};
  if (code < 0) return Failure{-code, "sd_journal_open"};
  Journal journal(opened, sd.journal_close);
  if (const Status added = addMatches(sd, opened, source); !added) return added.failure();
  return journal;
}

Result<std::vector<std::string>> readJournal(const JournalQuery& query) {
  const Result<SdJournal> library = loadSdJournal();
  if (!library) return library.failure();
  const SdJournal& sd = *library;
  const Result<Journal> opened = openJournal(sd, query.source);
  if (!opened) return opened.failure();
  sd_journal* const journal = opened->get();

  if (!query.entry.empty()) {
    const std::string root = query.source.root ? query.source.root->directory.procPath() : "";
    const Status sent = sendNotification(
        {root + "/run/systemd/journal/socket", query.entry, {}, static_cast<int>(query.waitMs)});
    if (!sent) return sent.failure();
  }
  // Asking for the fd arms inotify, which must come before the first read.
  const bool waits = !query.awaited.empty() && sd.journal_get_fd(journal) >= 0;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(query.waitMs);
  Tail tail = readTail(sd, journal, query);
  Clock::time_point lastChange = Clock::now();
  while (waits && Clock::now() < end) {
    if (tail.hasAwaited && Clock::now() - lastChange >= kQuiet) break;
    if (sd.journal_wait(journal, kQuiet.count()) < 0) break;
    Tail next = readTail(sd, journal, query);
    if (next.lines != tail.lines) lastChange = Clock::now();
    tail = std::move(next);
  }
  return std::move(tail.lines);
}

Result<std::vector<std::string>> listBoots(const JournalSource& source) {
  const Result<SdJournal> sd = loadSdJournal();
  if (!sd) return sd.failure();
  const Result<Journal> opened = openJournal(*sd, source);
  if (!opened) return opened.failure();
  sd_journal* const journal = opened->get();
  const std::string name = "_BOOT_ID";
  std::vector<std::string> ids;
  while (sd->journal_next(journal) > 0) {
    const std::string field(readField(*sd, journal, name));
    if (field.empty()) continue;
    const std::string id = field.substr(name.size() + 1);
    if (std::find(ids.begin(), ids.end(), id) != ids.end()) continue;
    ids.push_back(id);
    // On to the last entry of this boot.
    sd->journal_flush_matches(journal);
    sd->journal_add_match(journal, field.data(), field.size());
    sd->journal_seek_tail(journal);
    sd->journal_previous(journal);
    sd->journal_flush_matches(journal);
    if (const Status added = addMatches(*sd, journal, source); !added) return added.failure();
  }
  return ids;
}

}  // namespace hoststate
