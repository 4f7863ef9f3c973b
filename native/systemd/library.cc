#include "systemd/library.h"

#include <dlfcn.h>

#include <mutex>

namespace hoststate {
namespace {

constexpr const char* kFileName = "libsystemd.so.0";

Failure loadFailure() {
  const char* reason = dlerror();
  return Failure{ELIBACC, "dlopen", kFileName, reason ? reason : ""};
}

}  // namespace

Result<const Libsystemd*> loadLibsystemd() {
  // Never destroyed: abandoned threads may use them while the process exits.
  static auto* const mutex = new std::mutex;
  static const Libsystemd* loaded = nullptr;

  std::lock_guard lock(*mutex);
  if (loaded) return loaded;
  void* const handle = dlopen(kFileName, RTLD_NOW | RTLD_LOCAL);
  if (!handle) return loadFailure();
  Libsystemd library;
#define HOSTSTATE_RESOLVE(Return, name, ...)                                           \
  library.name = reinterpret_cast<decltype(library.name)>(dlsym(handle, "sd_" #name)); \
  if (!library.name) return loadFailure();
  HOSTSTATE_LIBSYSTEMD(HOSTSTATE_RESOLVE)
#undef HOSTSTATE_RESOLVE
  loaded = new Libsystemd(library);
  return loaded;
}

}  // namespace hoststate
