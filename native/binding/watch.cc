#include "binding/host.h"
#include "binding/modules.h"
#include "binding/runtime.h"
#include "watch/changes/tracker.h"
#include "watch/events/loop.h"
#include "watch/fanotify/backend.h"
#include "watch/inotify/hints.h"

namespace hoststate {
namespace {

using watch::Command;
using watch::Notice;
using watch::Watcher;
using Chunks = std::vector<watch::ChangeChunk>;

// The JS side of one watcher. The runtime owns it until the watcher or the environment ends.
struct Subscription {
  Napi::FunctionReference onBatch;
  std::shared_ptr<Watcher> watcher;
  uint64_t teardownKey = 0;
};

// `NativeNotice` in src/binding/watch.ts.
Napi::Value noticeToJs(Napi::Env env, const Notice& notice) {
  constexpr const char* kKinds[] = {"reply",   "error",       "question", "closed",
                                    "changes", "remoteMount", "snapshot"};
  Napi::Object object = Napi::Object::New(env);
  object.Set("kind", kKinds[static_cast<int>(notice.kind)]);
  object.Set("id", static_cast<double>(notice.id));
  object.Set("watchesNeeded", static_cast<double>(notice.watchesNeeded));
  object.Set("paths", toArray(env, notice.paths, toText));
  if (notice.chunks) {
    object.Set("chunks", toHandle(env, notice.chunks));
    object.Set("chunkCount", static_cast<double>(notice.chunks->size()));
  }
  if (notice.failure) object.Set("failure", toJs(env, *notice.failure));
  return object;
}

void deliver(Subscription& subscription) {
  const Napi::Env env = subscription.onBatch.Env();
  const watch::Batch batch = subscription.watcher->channel().take();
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

std::vector<uid_t> toOwners(const Arguments& arguments) {
  const auto list = arguments.get("trustedLinkOwners").As<Napi::Array>();
  std::vector<uid_t> owners;
  for (uint32_t i = 0; i < list.Length(); ++i)
    owners.push_back(list.Get(i).As<Napi::Number>().Uint32Value());
  return owners;
}

void readShared(const Napi::CallbackInfo& info, watch::Filter::Asks asks,
                watch::SharedSettings& settings) {
  const Arguments arguments(info[0]);
  settings.mountTable = openHostOf(info[2]).mounts->settings();
  watch::Scope& scope = settings.scope;
  if (!arguments.flag("trustsAnyLink")) scope.trustedLinkOwners = toOwners(arguments);
  scope.followSymlinks = arguments.flag("followSymlinks");
  scope.gitignore = arguments.flag("gitignore");
  if (scope.gitignore) scope.gitConfig = watch::GitConfig::fromEnvironment();
  if (arguments.flag("filtered"))
    scope.filter = {asks, arguments.texts("nameParts"), arguments.texts("pathParts")};
  settings.initial = arguments.flag("initial");
  settings.allowMissing = arguments.flag("allowMissing");
  settings.poll = static_cast<watch::Poll>(arguments.integer("poll"));
  settings.pollEvery = std::chrono::milliseconds(arguments.integer("pollMs"));
  settings.timeout = std::chrono::milliseconds(arguments.integer("timeoutMs"));
}

Result<Watcher::MakeLoop> prepareEvents(const Napi::CallbackInfo& info) {
  const Arguments arguments(info[0]);
  watch::events::Settings settings;
  readShared(info, watch::Filter::Asks::kDirectories, settings);
  settings.wanted = static_cast<uint32_t>(arguments.integer("wanted"));
  settings.autoAdd = arguments.flag("autoAdd");
  settings.scope.recursive = settings.scope.marksAncestors = arguments.flag("recursive");
  settings.scope.passive = arguments.flag("passive");
  return watch::events::prepareLoop(std::move(settings));
}

Result<Watcher::MakeLoop> prepareChanges(const Napi::CallbackInfo& info) {
  const Arguments arguments(info[0]);
  using Settings = watch::ChangeSettings;
  using std::chrono::milliseconds;
  Settings settings;
  readShared(info, watch::Filter::Asks::kEverything, settings);
  settings.trustedLinkOwners = toOwners(arguments);
  settings.scope.depth = static_cast<uint32_t>(arguments.integer("depth"));
  settings.settle = arguments.integer("settleMs") * 1'000'000;
  settings.maxWait = arguments.integer("maxWaitMs") * 1'000'000;
  settings.findsMoves = arguments.flag("moves");
  settings.snapshotUse = static_cast<Settings::SnapshotUse>(arguments.integer("snapshotUse"));
  settings.scope.snapshot = arguments.text("snapshot");
  settings.coalesce = milliseconds(arguments.integer("coalesceMs"));
  if (settings.poll == watch::Poll::kAlways) return watch::Tracker::prepare(settings, nullptr);
  const auto backend = watch::inotify::openBackend();
  if (!backend && settings.poll == watch::Poll::kNever) return backend.failure();
  const std::shared_ptr<watch::Backend> inotify = backend ? *backend : nullptr;
  const std::string choice = arguments.text("backend");
  if (choice == "inotify") return watch::Tracker::prepare(settings, inotify);
  const auto combined = watch::fanotify::openBackend(inotify, choice == "fanotify");
  if (!combined && choice == "fanotify") return combined.failure();
  return watch::Tracker::prepare(settings, combined ? *combined : inotify);
}

Napi::Value openWatcher(const Napi::CallbackInfo& info, Result<Watcher::MakeLoop> makeLoop) {
  const Napi::Env env = info.Env();
  Runtime& runtime = Runtime::of(env);
  const auto subscription = std::make_shared<Subscription>();
  subscription->onBatch = Napi::Persistent(info[1].As<Napi::Function>());
  const auto wakeJs = [mailbox = runtime.mailbox(), weak = std::weak_ptr(subscription)] {
    mailbox->post([weak] {
      if (const auto alive = weak.lock()) deliver(*alive);
    });
  };
  const auto started = Watcher::start(std::move(makeLoop), openHostOf(info[2]).root, wakeJs);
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

Napi::Value takeChunk(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  const watch::ChangeChunk chunk =
      std::move(fromHandle<Chunks>(info[0])->at(info[1].As<Napi::Number>().Uint32Value()));
  Napi::Float64Array numbers = Napi::Float64Array::New(env, chunk.numbers.size());
  std::copy(chunk.numbers.begin(), chunk.numbers.end(), numbers.Data());
  Napi::Object object = Napi::Object::New(env);
  object.Set("numbers", numbers);
  object.Set("paths", toText(env, chunk.paths));
  return object;
}

Watcher& watcherOf(const Napi::CallbackInfo& info) { return *fromHandle<Watcher>(info[0]); }

}  // namespace

void exportWatch(Napi::Env env, Napi::Object exports) {
  const auto define = [&](const char* name, auto body) {
    exports.Set(name, Napi::Function::New(env, body, name));
  };
  define("watchOpen",
         [](const Napi::CallbackInfo& info) { return openWatcher(info, prepareEvents(info)); });
  define("watchOpenChanges",
         [](const Napi::CallbackInfo& info) { return openWatcher(info, prepareChanges(info)); });
  define("watchTakeChunk", takeChunk);
  define("watchSend", [](const Napi::CallbackInfo& info) {
    const Arguments command(info[1]);
    watcherOf(info).channel().send({static_cast<Command::Kind>(command.integer("kind")),
                                    static_cast<uint64_t>(command.integer("id")),
                                    command.texts("paths"),
                                    static_cast<uint32_t>(command.integer("batch", 0))});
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
