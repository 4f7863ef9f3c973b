#include <fcntl.h>

#include "binding/host.h"
#include "binding/modules.h"
#include "binding/runtime.h"
#include "systemd/bus.h"
#include "systemd/journal_reader.h"
#include "systemd/notify.h"

namespace hoststate {
namespace {

// The JS side of a Bus. Only the runtime owns it, so it ends on the JS thread: when it is closed,
// or with its environment.
struct BusSession {
  Napi::FunctionReference listener;
  std::shared_ptr<Bus> bus;
  uint64_t teardown = 0;
};
using WeakSession = std::weak_ptr<BusSession>;

Bus::Options busOptions(const Napi::CallbackInfo& info, const WeakSession& weak) {
  const Arguments arguments(info[0]);
  const napi_env env = info.Env();
  const std::shared_ptr<Mailbox> mailbox = Runtime::of(env).mailbox();
  const auto onEvents = [env, mailbox, weak](std::string json, std::vector<Fd> received) {
    // They are open while the listener runs, which duplicates those that somebody wants.
    const auto fds = std::make_shared<std::vector<Fd>>(std::move(received));
    mailbox->post([env, weak, fds, json = std::move(json)] {
      if (const auto session = weak.lock()) session->listener.Call({toText(env, json)});
    });
  };
  const auto onLost = [env, mailbox, weak](Failure failure) {
    mailbox->post([env, weak, failure = std::move(failure)] {
      if (const auto session = weak.lock()) session->listener.Call({toJs(env, failure)});
    });
  };
  return {openHostOf(info[2]).root,
          arguments.text("address"),
          arguments.flag("brokered"),
          arguments.flag("exact"),
          onEvents,
          onLost};
}

// `NativeBus` in src/binding/systemd.ts.
Napi::Object busHandle(Napi::Env env, const WeakSession& weak) {
  Napi::Object handle = Napi::Object::New(env);
  const auto method = [&](const char* name, auto body) {
    handle.Set(name, Napi::Function::New(env, [weak, body](const Napi::CallbackInfo& info) {
                 if (const auto session = weak.lock()) body(*session, info);
               }));
  };
  method("send", [](BusSession& session, const Napi::CallbackInfo& info) {
    const uint64_t id = info[0].As<Napi::Number>().Int64Value();
    Bus::Request request = {id, info[1].As<Napi::String>().Utf8Value(), {}};
    if (info[2].IsArray()) {
      const auto fds = info[2].As<Napi::Array>();
      for (uint32_t i = 0; i < fds.Length(); ++i) {
        request.fds.emplace_back(fds.Get(i).As<Napi::Number>().Int32Value());
      }
    }
    session.bus->send(std::move(request));
  });
  method("follow", [](BusSession& session, const Napi::CallbackInfo& info) {
    session.bus->follow(info[0].As<Napi::String>().Utf8Value(), info[1].ToBoolean());
  });
  method("close", [](BusSession& session, const Napi::CallbackInfo& info) {
    session.bus->close();
    Runtime::of(info.Env()).forgetTeardown(session.teardown);
  });
  return handle;
}

Napi::Value openBus(const Napi::CallbackInfo& info) {
  const auto session = std::make_shared<BusSession>();
  session->listener = Napi::Persistent(info[1].As<Napi::Function>());
  const Result<std::shared_ptr<Bus>> bus = Bus::open(busOptions(info, session));
  if (!bus) return toJs(info.Env(), bus.failure());
  session->bus = *bus;
  session->teardown = Runtime::of(info.Env()).atTeardown([session] { session->bus->close(); });
  return busHandle(info.Env(), session);
}

Napi::Value duplicateFd(const Napi::CallbackInfo& info) {
  const int fd = fcntl(info[0].As<Napi::Number>().Int32Value(), F_DUPFD_CLOEXEC, 3);
  return fd < 0 ? toJs(info.Env(), lastFailure("fcntl")) : Napi::Number::New(info.Env(), fd);
}

JournalSource journalSource(const Arguments& arguments) {
  return {openHostOf(arguments.get("host")).root, arguments.texts("matches")};
}

// `NativeJournal` in src/binding/systemd.ts, or a failure. `info` is (options, listener).
Napi::Value openJournalReader(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  const Arguments arguments(info[0]);
  Runtime& runtime = Runtime::of(env);
  const auto listener =
      std::make_shared<Napi::FunctionReference>(Napi::Persistent(info[1].As<Napi::Function>()));
  const auto onBatch = [env, mailbox = runtime.mailbox(),
                        weak = std::weak_ptr(listener)](Result<std::string> batch) {
    mailbox->post([env, weak, batch = std::move(batch)] {
      if (const auto function = weak.lock()) {
        function->Call({batch ? toText(env, *batch) : toJs(env, batch.failure())});
      }
    });
  };
  const auto opened = JournalReader::open(
      {journalSource(arguments), arguments.texts("patterns"), arguments.texts("unitFields"),
       arguments.flag("follows"), arguments.text("cursor"), arguments.integer("lines", -1),
       static_cast<uint64_t>(arguments.integer("sinceUsec")),
       static_cast<uint64_t>(arguments.integer("untilUsec", -1)),
       static_cast<uint64_t>(arguments.integer("newSinceUsec", 0)), onBatch});
  if (!opened) return toJs(env, opened.failure());

  const uint64_t key = runtime.atTeardown([reader = *opened, listener] { reader->close(); });
  const std::weak_ptr<JournalReader> weak = *opened;
  Napi::Object handle = Napi::Object::New(env);
  handle.Set("request", Napi::Function::New(env, [weak](const Napi::CallbackInfo& call) {
               if (const auto reader = weak.lock()) reader->request(call[0].ToBoolean());
             }));
  handle.Set("close", Napi::Function::New(env, [weak, key](const Napi::CallbackInfo& call) {
               if (const auto reader = weak.lock()) reader->close();
               Runtime::of(call.Env()).forgetTeardown(key);
             }));
  return handle;
}

Napi::Value notify(const Napi::CallbackInfo& info) {
  Notification notification = {
      toBytes(info[0]), info[1].As<Napi::String>().Utf8Value(), {}, info[3].As<Napi::Number>()};
  const auto fds = info[2].As<Napi::Array>();
  for (uint32_t i = 0; i < fds.Length(); ++i) {
    notification.fds.push_back(fds.Get(i).As<Napi::Number>());
  }
  const Status sent = sendNotification(notification);
  return sent ? info.Env().Undefined() : toJs(info.Env(), sent.failure());
}

}  // namespace

void exportSystemd(Napi::Env env, Napi::Object exports) {
  exports.Set("openBus", Napi::Function::New(env, openBus, "openBus"));
  exports.Set("duplicateFd", Napi::Function::New(env, duplicateFd, "duplicateFd"));
  exports.Set("openJournal", Napi::Function::New(env, openJournalReader, "openJournal"));
  exports.Set("notify", Napi::Function::New(env, notify, "notify"));
  exportCall(
      exports, "loadBusLibrary", [](const Arguments&) { return loadSdBus; },
      [](Napi::Env env, const SdBus& sd) { return toText(env, sd.fileName); });
  exportCall(exports, "notifyBarrier", [](const Arguments& arguments) {
    return [socket = arguments.text("socket"), waitMs = arguments.integer("waitMs")] {
      return awaitBarrier(socket, static_cast<int>(waitMs));
    };
  });
  exportCall(
      exports, "readJournal",
      [](const Arguments& arguments) {
        const JournalQuery query = {journalSource(arguments),
                                    static_cast<uint64_t>(arguments.integer("sinceUsec")),
                                    static_cast<size_t>(arguments.integer("maxLines")),
                                    arguments.texts("awaited"),
                                    static_cast<uint64_t>(arguments.integer("waitMs")),
                                    arguments.has("entry") ? arguments.text("entry") : ""};
        return [query] { return readJournal(query); };
      },
      [](Napi::Env env, const std::vector<std::string>& lines) {
        return toArray(env, lines, toText);
      });
  exportCall(
      exports, "listBoots",
      [](const Arguments& arguments) {
        return [source = journalSource(arguments)] { return listBoots(source); };
      },
      [](Napi::Env env, const std::vector<std::string>& ids) { return toArray(env, ids, toText); });
}

}  // namespace hoststate
