#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "binding/modules.h"

namespace hoststate {
namespace {

// `info` is (fd). See `pipeState` in src/binding/pipe.ts.
Napi::Value pipeState(const Napi::CallbackInfo& info) {
  const int fd = info[0].As<Napi::Number>().Int32Value();
  const auto answer = [&](const char* state) { return Napi::String::New(info.Env(), state); };
  struct stat status;
  if (fstat(fd, &status) < 0) return answer("broken");
  const bool isPipe = S_ISFIFO(status.st_mode);
  if (!isPipe && !S_ISSOCK(status.st_mode)) return answer("drained");
  const auto hasUnread = [&] {
    int count = 0;
    return ioctl(fd, isPipe ? FIONREAD : TIOCOUTQ, &count) == 0 && count > 0;
  };
  const bool hadUnread = hasUnread();
  pollfd events{fd, 0, 0};
  if (poll(&events, 1, 0) <= 0 || !(events.revents & POLLERR)) {
    return answer(hadUnread ? "unread" : "drained");
  }
  // A pipe keeps what its reader left. A socket drops that, and has an error only if there was any.
  return answer(isPipe && !hasUnread() ? "drained" : "broken");
}

}  // namespace

void exportPipe(Napi::Env env, Napi::Object exports) {
  exports.Set("pipeState", Napi::Function::New(env, pipeState));
}

}  // namespace hoststate
