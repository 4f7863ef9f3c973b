#include "packages/rpm.h"

#include <fcntl.h>

#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/library.h"

namespace hoststate::packages {
namespace {

constexpr int kLogError = 3, kLogWarning = 4;
constexpr int kAllPackages = 0;

using LogCallback = int(void* record, void* data);

// From rpm 4.14 on.
Library openLibrpm() { return Library({"librpm.so.10", "librpm.so.9", "librpm.so.8"}); }

struct Librpm : Library {
  Librpm() : Library(openLibrpm()) {}

  void (*pushMacro)(void*, const char*, const char*, const char*, int) =
      find<void(void*, const char*, const char*, const char*, int)>("rpmPushMacro");
  void (*popMacro)(void*, const char*) = find<void(void*, const char*)>("rpmPopMacro");
  void* (*setLogCallback)(LogCallback*,
                          void*) = find<void*(LogCallback*, void*)>("rpmlogSetCallback");
  void (*forgetLog)() = find<void()>("rpmlogClose");
  const char* (*messageOf)(void*) = find<const char*(void*)>("rpmlogRecMessage");
  int (*priorityOf)(void*) = find<int(void*)>("rpmlogRecPriority");
  void* (*newTransaction)() = find<void*()>("rpmtsCreate");
  void* (*freeTransaction)(void*) = find<void*(void*)>("rpmtsFree");
  int (*openDatabase)(void*, int) = find<int(void*, int)>("rpmtsOpenDB");
  void* (*databaseOf)(void*) = find<void*(void*)>("rpmtsGetRdb");
  void* (*newIterator)(void*, int, const void*,
                       size_t) = find<void*(void*, int, const void*, size_t)>("rpmdbInitIterator");
  void* (*freeIterator)(void*) = find<void*(void*)>("rpmdbFreeIterator");
  void* (*nextHeader)(void*) = find<void*(void*)>("rpmdbNextIterator");
  char* (*format)(void*, const char*,
                  const char**) = find<char*(void*, const char*, const char**)>("headerFormat");
};

// Points librpm's global state at one database, and takes its messages, which would go to stderr.
// rpm's configuration is not read: its macros can run programs.
class Session {
 public:
  Session(const Librpm& rpm, const std::string& directory) : rpm_(rpm), lock_(mutex()) {
    // Before 4.18, it would take over SIGINT, SIGTERM and SIGHUP while a database is open.
    if (const auto catchSignals = openLibrpm().find<void(int)>("rpmsqSetInterruptSafety")) {
      catchSignals(0);
    }
    rpm_.setLogCallback(onMessage, this);
    rpm_.pushMacro(nullptr, "_dbpath", nullptr, directory.c_str(), 0);
  }
  ~Session() {
    rpm_.popMacro(nullptr, "_dbpath");
    rpm_.setLogCallback(nullptr, nullptr);
    rpm_.forgetLog();
  }

  // The first of each.
  std::string error, warning;

 private:
  static std::mutex& mutex() {
    // Never destroyed: an abandoned thread may hold it while the process exits.
    static auto* const shared = new std::mutex;
    return *shared;
  }

  static int onMessage(void* record, void* data) {
    Session& session = *static_cast<Session*>(data);
    const int priority = session.rpm_.priorityOf(record);
    std::string& first = priority <= kLogError ? session.error : session.warning;
    if (priority <= kLogWarning && first.empty()) first = session.rpm_.messageOf(record);
    return 0;
  }

  const Librpm& rpm_;
  const std::lock_guard<std::mutex> lock_;
};

using Handle = std::unique_ptr<void, void* (*)(void*)>;

// Nothing if the database does not open, or a header can't be printed.
std::optional<std::string> printAll(const Librpm& rpm, const std::string& format) {
  const Handle transaction(rpm.newTransaction(), rpm.freeTransaction);
  if (rpm.openDatabase(transaction.get(), O_RDONLY) != 0) return std::nullopt;
  // The transaction's own iterator would check each signature, and load a keyring for it.
  const Handle iterator(
      rpm.newIterator(rpm.databaseOf(transaction.get()), kAllPackages, nullptr, 0),
      rpm.freeIterator);
  std::string printed;
  while (void* const header = rpm.nextHeader(iterator.get())) {
    const std::unique_ptr<char, void (*)(void*)> line(rpm.format(header, format.c_str(), nullptr),
                                                      std::free);
    if (!line) return std::nullopt;
    printed += line.get();
  }
  return printed;
}

}  // namespace

Result<std::string> loadLibrpm() {
  const Librpm rpm;
  if (const Status loaded = rpm.status(); !loaded) return loaded.failure();
  return std::string(rpm.fileName());
}

Result<std::string> queryRpm(const std::string& directory, const std::string& format) {
  const Librpm rpm;
  if (const Status loaded = rpm.status(); !loaded) return loaded.failure();
  Session session(rpm, directory);
  std::optional<std::string> printed = printAll(rpm, format);
  // Damage ends the list early, and a format that it was built without gives an empty one.
  if (!printed || !session.error.empty() || (printed->empty() && !session.warning.empty())) {
    return Failure{EIO, "rpmdbOpen", directory,
                   session.error.empty() ? session.warning : session.error};
  }
  return std::move(*printed);
}

}  // namespace hoststate::packages
