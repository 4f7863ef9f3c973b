#include "binding/modules.h"
#include "binding/runtime.h"
#include "systemd/bus.h"
#include "systemd/journal.h"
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
  const auto onEvents = [env, mailbox, weak](std::string json) {
    mailbox->post([env, weak, json = std::move(json)] {
      if (const auto session = weak.lock()) session->listener.Call({toText(env, json)});
    });
  };
  const auto onLost = [env, mailbox, weak](Failure failure) {
    mailbox->post([env, weak, failure = std::move(failure)] {
      if (const auto session = weak.lock()) session->listener.Call({toJs(env, failure)});
    });
  };
  return {arguments.text("address"), arguments.flag("brokered"), onEvents, onLost};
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
    session.bus->send({id, info[1].As<Napi::String>().Utf8Value()});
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
  exports.Set("notify", Napi::Function::New(env, notify, "notify"));
  exportCall(exports, "notifyBarrier", [](const Arguments& arguments) {
    return [socket = arguments.text("socket"), waitMs = arguments.integer("waitMs")] {
      return awaitBarrier(socket, static_cast<int>(waitMs));
    };
  });
  exportCall(
      exports, "readJournal",
      [](const Arguments& arguments) {
        const JournalQuery query = {
            arguments.texts("matches"), static_cast<uint64_t>(arguments.integer("sinceUsec")),
            static_cast<size_t>(arguments.integer("maxLines")), arguments.texts("awaited"),
            static_cast<uint64_t>(arguments.integer("waitMs"))};
        return [query] { return readJournal(query); };
      },
      [](Napi::Env env, const std::vector<std::string>& lines) {
        return toArray(env, lines, toText);
      });
}

}  // namespace hoststate
