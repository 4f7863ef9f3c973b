#include "binding/monitor.h"

#include <atomic>

#include "base/monitor.h"
#include "binding/runtime.h"

namespace hoststate {

Napi::Value startMonitor(Napi::Value listener, MonitorRequest request) {
  const Napi::Env env = listener.Env();
  Runtime& runtime = Runtime::of(env);
  const auto callback =
      std::make_shared<Napi::FunctionReference>(Napi::Persistent(listener.As<Napi::Function>()));
  // Events that arrive while JS is busy are merged into one wake-up.
  const auto monitor =
      Monitor::start(request.fds, [mailbox = runtime.mailbox(), weak = std::weak_ptr(callback),
                                   hasChanged = std::move(request.hasChanged),
                                   posted = std::make_shared<std::atomic<bool>>(false)] {
        if (!hasChanged() || posted->exchange(true)) return;
        mailbox->post([weak, posted] {
          *posted = false;
          if (const auto function = weak.lock()) function->Call({});
        });
      });
  if (!monitor) {
    request.onEnd();
    return toJs(env, monitor.failure());
  }

  const uint64_t key = runtime.atTeardown([monitor = *monitor, callback] { monitor->stop(); });
  return Napi::Function::New(env, [key, onEnd = request.onEnd, running = std::weak_ptr(*monitor)](
                                      const Napi::CallbackInfo& call) {
    if (const auto monitor = running.lock()) monitor->stop();
    onEnd();
    Runtime::of(call.Env()).forgetTeardown(key);
  });
}

}  // namespace hoststate
