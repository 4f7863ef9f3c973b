#include "base/library.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "base/root.h"

namespace hoststate {

Library::Library(std::initializer_list<const char*> fileNames) : fileName_(*fileNames.begin()) {
  // Never destroyed: abandoned threads may use them while the process exits.
  static auto* const mutex = new std::mutex;
  static auto* const loaded = new std::map<std::string, void*>;

  const std::lock_guard lock(*mutex);
  for (const char* fileName : fileNames) {
    void*& handle = (*loaded)[fileName];
    if (!handle && !currentRoot()) handle = dlopen(fileName, RTLD_NOW | RTLD_LOCAL);
    if (handle) {
      fileName_ = fileName;
      handle_ = handle;
      failure_.reset();
      return;
    }
    fail();
  }
}

void* Library::findSymbol(const char* name) {
  if (failure_) return nullptr;
  void* const symbol = dlsym(handle_, name);
  if (!symbol) fail();
  return symbol;
}

void Library::fail() {
  const char* const error = dlerror();
  const std::string reason = error ? error : "";
  if (!failure_) {
    failure_ = Failure{ELIBACC, "dlopen", fileName_, reason};
  } else if (error && reason.find("No such file") == std::string::npos) {
    // This one is there, so why it does not load is the news.
    failure_->detail += "; " + reason;
  }
}

}  // namespace hoststate
