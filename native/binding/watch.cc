#include "binding/modules.h"
#include "binding/runtime.h"
#include "inotify/watcher.h"

namespace hoststate {
namespace {

using inotify::Command;
using inotify::Notice;
using inotify::Watcher;

// The JS side of one watcher. The runtime owns it until the watcher or the environment ends.
struct Subscription {
  Napi::FunctionReference onBatch;
  std::shared_ptr<Watcher> watcher;
  uint64_t teardownKey = 0;
};

// `NativeNotice` in src/binding/watch.ts.
Napi::Value noticeToJs(Napi::Env env, const Notice& notice) {
  constexpr const char* kKinds[] = {"reply", "error", "question", "closed"};
  Napi::Object object = Napi::Object::New(env);
  object.Set("kind", kKinds[static_cast<int>(notice.kind)]);
  object.Set("id", static_cast<double>(notice.id));
  object.Set("watchesNeeded", static_cast<double>(notice.watchesNeeded));
  object.Set("paths", toArray(env, notice.paths, toText));
  if (notice.failure) object.Set("failure", toJs(env, *notice.failure));
  return object;
}

void deliver(Subscription& subscription) {
  const Napi::Env env = subscription.onBatch.Env();
  const inotify::Batch batch = subscription.watcher->channel().take();
  if (batch.empty()) return;
  for (const Notice& notice : batch.notices) {
    if (notice.kind == Notice::Kind::kClosed) {
      Runtime::of(env).forgetTeardown(subscription.teardownKey);
    }
  }
  const std::string& events = batch.events;
  subscription.onBatch.Call({
      events.empty() ? env.Undefined()
                     : Napi::Buffer<char>::Copy(env, events.data(), events.size()),
      batch.notices.empty() ? env.Undefined() : toArray(env, batch.notices, noticeToJs),
  });
}

inotify::Settings toSettings(const Arguments& arguments) {
  inotify::Settings settings;
  settings.wanted = static_cast<uint32_t>(arguments.integer("wanted"));
  settings.recursive = arguments.flag("recursive");
  settings.autoAdd = arguments.flag("autoAdd");
  settings.initial = arguments.flag("initial");
  settings.allowMissing = arguments.flag("allowMissing");
  settings.filtered = arguments.flag("filtered");
  settings.timeout = std::chrono::milliseconds(arguments.integer("timeoutMs"));
  const auto owners = arguments.get("trustedLinkOwners").As<Napi::Array>();
  for (uint32_t i = 0; i < owners.Length(); ++i) {
    settings.trustedLinkOwners.push_back(owners.Get(i).As<Napi::Number>().Uint32Value());
  }
  return settings;
}

Napi::Value openWatcher(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  Runtime& runtime = Runtime::of(env);
  const auto subscription = std::make_shared<Subscription>();
  subscription->onBatch = Napi::Persistent(info[1].As<Napi::Function>());
  const auto wakeJs = [mailbox = runtime.mailbox(), weak = std::weak_ptr(subscription)] {
    mailbox->post([weak] {
      if (const auto alive = weak.lock()) deliver(*alive);
    });
  };
  const auto started = Watcher::start(toSettings(Arguments(info[0])), wakeJs);
  Napi::Object outcome = Napi::Object::New(env);
  if (!started) {
    outcome.Set("failure", toJs(env, started.failure()));
    return outcome;
  }
  subscription->watcher = *started;
  subscription->teardownKey =
      runtime.atTeardown([subscription] { subscription->watcher->channel().requestClose(); });
  outcome.Set("value", toHandle(env, *started));
  return outcome;
}

Watcher& watcherOf(const Napi::CallbackInfo& info) { return *fromHandle<Watcher>(info[0]); }

}  // namespace

void exportWatch(Napi::Env env, Napi::Object exports) {
  const auto define = [&](const char* name, auto body) {
    exports.Set(name, Napi::Function::New(env, body, name));
  };
  define("watchOpen", openWatcher);
  define("watchSend", [](const Napi::CallbackInfo& info) {
    const Arguments command(info[1]);
    watcherOf(info).channel().send({static_cast<Command::Kind>(command.integer("kind")),
                                    static_cast<uint64_t>(command.integer("id")),
                                    command.texts("paths")});
  });
  define("watchAnswer", [](const Napi::CallbackInfo& info) {
    watcherOf(info).channel().answer(info[1].As<Napi::Number>().Int64Value(), toBytes(info[2]));
  });
  define("watchPause", [](const Napi::CallbackInfo& info) {
    watcherOf(info).channel().setPaused(info[1].ToBoolean());
  });
  define("watchList", [](const Napi::CallbackInfo& info) {
    return toArray(info.Env(), watcherOf(info).watched(), toText);
  });
  define("watchClose",
         [](const Napi::CallbackInfo& info) { watcherOf(info).channel().requestClose(); });
}

}  // namespace hoststate
