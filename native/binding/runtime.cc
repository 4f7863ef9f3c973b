#include "binding/runtime.h"

#include <algorithm>
#include <new>

#include "host/host.h"

namespace hoststate {
namespace {

// `info` starts with (id, lane, pool), and the host is at `hostAt`.
const std::shared_ptr<Pool>& poolOf(const Napi::CallbackInfo& info, size_t hostAt) {
  return fromHandle<host::Host>(info[hostAt])->pools.at(info[2].As<Napi::Number>().Uint32Value());
}

Result<Runtime::Reply> attempt(const Runtime::Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Failure{ENOMEM, "malloc"};
  }
}

}  // namespace

void Runtime::install(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Runtime(env));
  exports.Set("onSettled", Napi::Function::New(env, [](const Napi::CallbackInfo& info) {
                of(info.Env()).onSettled_ = Napi::Persistent(info[0].As<Napi::Function>());
              }));
  exports.Set("hold", Napi::Function::New(env, [](const Napi::CallbackInfo& info) {
                of(info.Env()).hold(info.Env(), info[0].ToBoolean());
              }));
  exports.Set("wakeThreads", Napi::Function::New(env, [](const Napi::CallbackInfo& info) {
                for (const auto& pool : std::exchange(of(info.Env()).unwoken_, {})) pool->wake();
              }));
  exports.Set("cancel", Napi::Function::New(env, [](const Napi::CallbackInfo& info) {
                Pool& pool = *poolOf(info, 3);
                const int64_t id = info[0].As<Napi::Number>();
                return Napi::Boolean::New(info.Env(), pool.cancel(id, toBytes(info[1])));
              }));
}

Runtime::Runtime(Napi::Env env) : mailbox_(std::make_shared<Mailbox>()) {
  const auto onWake = [](napi_env env, napi_value, void* runtime, void*) {
    if (env != nullptr) static_cast<Runtime*>(runtime)->runPosted(env);
  };
  NAPI_THROW_IF_FAILED_VOID(env, napi_create_threadsafe_function(
                                     env, nullptr, nullptr, Napi::String::New(env, "hoststate"), 0,
                                     1, nullptr, nullptr, this, onWake, &waker_));
  hold(env, false);
  mailbox_->open(
      [waker = waker_] { napi_call_threadsafe_function(waker, nullptr, napi_tsfn_nonblocking); });
  // Hooks run last in, first out: the mailbox closes before Node frees the waker.
  napi_add_env_cleanup_hook(
      env, [](void* runtime) { static_cast<Runtime*>(runtime)->tearDown(); }, this);
}

uint64_t Runtime::atTeardown(std::function<void()> stop) {
  teardowns_.emplace(++lastTeardownKey_, std::move(stop));
  return lastTeardownKey_;
}

void Runtime::submit(const Napi::CallbackInfo& info, Work work) {
  const uint64_t id = info[0].As<Napi::Number>().Int64Value();
  const napi_env env = info.Env();
  const auto reply = [this, env, id, mailbox = mailbox_](Result<Reply> outcome) {
    mailbox->post([this, env, id, outcome = std::move(outcome)] { settle(env, id, outcome); });
  };
  const std::shared_ptr<Pool>& pool = poolOf(info, 4);
  if (std::find(unwoken_.begin(), unwoken_.end(), pool) == unwoken_.end()) unwoken_.push_back(pool);
  const Status queued = pool->enqueue(
      {id, toBytes(info[1]), [reply, work = std::move(work)] { reply(attempt(work)); }, reply});
  if (!queued) reply(queued.failure());
}

void Runtime::runPosted(Napi::Env env) {
  for (const Mailbox::Task& task : mailbox_->take()) {
    try {
      Napi::HandleScope scope(env);
      task();
    } catch (const Napi::Error& error) {
      // Does nothing in an environment that is ending, which is the usual cause.
      napi_fatal_exception(env, error.Value());
    }
  }
}

void Runtime::settle(Napi::Env env, uint64_t id, const Result<Reply>& outcome) {
  const Napi::Value key = Napi::Number::New(env, static_cast<double>(id));
  if (outcome) {
    onSettled_.Call({key, env.Undefined(), (*outcome)(env)});
  } else {
    onSettled_.Call({key, toJs(env, outcome.failure())});
  }
}

void Runtime::hold(Napi::Env env, bool held) {
  if (waker_ == nullptr) return;
  (held ? napi_ref_threadsafe_function : napi_unref_threadsafe_function)(env, waker_);
}

void Runtime::tearDown() {
  mailbox_->close();
  waker_ = nullptr;
  for (auto& [key, stop] : std::exchange(teardowns_, {})) stop();
}

}  // namespace hoststate
