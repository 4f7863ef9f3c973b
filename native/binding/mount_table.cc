#include <sys/sysinfo.h>

#include <atomic>

#include "binding/modules.h"
#include "binding/runtime.h"
#include "mount/monitor.h"
#include "mount/mountinfo.h"

namespace hoststate {
namespace {

// Calls `info[0]` after changes, and returns the function that stops it, or a failure.
Napi::Value monitorMounts(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  Runtime& runtime = Runtime::of(env);
  const auto callback =
      std::make_shared<Napi::FunctionReference>(Napi::Persistent(info[0].As<Napi::Function>()));
  // While JS is busy, any number of changes is one letter.
  const auto monitor =
      mount::Monitor::start([mailbox = runtime.mailbox(), listener = std::weak_ptr(callback),
                             posted = std::make_shared<std::atomic<bool>>(false)] {
        if (posted->exchange(true)) return;
        mailbox->post([listener, posted] {
          *posted = false;
          if (const auto function = listener.lock()) function->Call({});
        });
      });
  if (!monitor) return toJs(env, monitor.failure());

  const uint64_t key = runtime.atTeardown([monitor = *monitor, callback] { monitor->stop(); });
  return Napi::Function::New(
      env, [key, running = std::weak_ptr(*monitor)](const Napi::CallbackInfo& call) {
        if (const auto monitor = running.lock()) monitor->stop();
        Runtime::of(call.Env()).forgetTeardown(key);
      });
}

Napi::Value memoryLayout(const Napi::CallbackInfo& info) {
  struct sysinfo system {};
  sysinfo(&system);
  const double pageSize = sysconf(_SC_PAGESIZE);
  Napi::Object layout = Napi::Object::New(info.Env());
  layout.Set("pageSize", pageSize);
  layout.Set("totalPages", static_cast<double>(system.totalram) * system.mem_unit / pageSize);
  return layout;
}

}  // namespace

void exportMountTable(Napi::Env env, Napi::Object exports) {
  const auto table = std::make_shared<mount::Mountinfo>();
  const auto changed = [table](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), table->changed());
  };
  const auto readMountinfo = [table](const Napi::CallbackInfo& info) -> Napi::Value {
    const Result<std::string> text = table->read();
    return text ? toText(info.Env(), *text) : toJs(info.Env(), text.failure());
  };
  exports.Set("mountinfoChanged", Napi::Function::New(env, changed));
  exports.Set("readMountinfo", Napi::Function::New(env, readMountinfo));
  exports.Set("monitorMounts", Napi::Function::New(env, monitorMounts));
  exports.Set("memoryLayout", Napi::Function::New(env, memoryLayout));
}

}  // namespace hoststate
