#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/mailbox.h"
#include "binding/convert.h"

namespace hoststate {

class Pool;

// All that the addon keeps for one JS environment: the main thread's, or a Worker's.
class Runtime {
 public:
  static void install(Napi::Env env, Napi::Object exports);
  static Runtime& of(Napi::Env env) { return *env.GetInstanceData<Runtime>(); }

  // Its tasks run on the JS thread, inside a handle scope, and only while the environment lives.
  const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

  // `stop` runs on the JS thread when the environment ends, unless forgotten before. It must not
  // call JS or wait for a thread.
  uint64_t atTeardown(std::function<void()> stop);
  void forgetTeardown(uint64_t key) { teardowns_.erase(key); }

  // What a finished call hands to JS, and the work that produces it on a pool thread.
  using Reply = std::function<Napi::Value(Napi::Env)>;
  using Work = std::function<Result<Reply>()>;
  // `info` is (id, lane, pool, arguments, host), as src/binding/call.ts passes it.
  void submit(const Napi::CallbackInfo& info, Work work);

 private:
  explicit Runtime(Napi::Env env);
  void runPosted(Napi::Env env);
  void settle(Napi::Env env, uint64_t id, const Result<Reply>& outcome);
  void hold(Napi::Env env, bool held);
  void tearDown();

  std::shared_ptr<Mailbox> mailbox_;
  napi_threadsafe_function waker_ = nullptr;
  Napi::FunctionReference onSettled_;
  std::unordered_map<uint64_t, std::function<void()>> teardowns_;
  uint64_t lastTeardownKey_ = 0;
  // The pools that have been given calls since JS last called `wakeThreads`.
  std::vector<std::shared_ptr<Pool>> unwoken_;
};

// Exports a call that runs on the pool. `prepare(Arguments)` runs on the JS thread and returns the
// work, which must own its data and return a Result<T>. `convert(env, T)` makes the JS value.
template <typename Prepare, typename Convert>
void exportCall(Napi::Object exports, const char* name, Prepare prepare, Convert convert) {
  const auto start = [prepare, convert](const Napi::CallbackInfo& info) {
    auto work = [run = prepare(Arguments(info[3])), convert]() -> Result<Runtime::Reply> {
      auto result = run();
      if (!result) return result.failure();
      return Runtime::Reply([value = std::move(*result), convert](Napi::Env env) -> Napi::Value {
        return convert(env, value);
      });
    };
    Runtime::of(info.Env()).submit(info, std::move(work));
  };
  exports.Set(name, Napi::Function::New(exports.Env(), start, name));
}

// The same for work that returns a Status.
template <typename Prepare>
void exportCall(Napi::Object exports, const char* name, Prepare prepare) {
  exportCall(exports, name, prepare, [](Napi::Env env, Done) { return env.Undefined(); });
}

}  // namespace hoststate
