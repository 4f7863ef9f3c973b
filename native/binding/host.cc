#include "binding/host.h"

#include "base/thread.h"
#include "binding/modules.h"
#include "binding/runtime.h"
#include "fs/links.h"
#include "host/open_root.h"

namespace hoststate {
namespace {

// What a closed host still holds. The last fd of a namespace or a mount takes its filesystems
// down, which may wait for a server, so the JS thread must not be the one to let go of it.
struct Remains {
  RootPtr root;
  std::shared_ptr<host::MountTable> mounts;
};

std::shared_ptr<Remains> close(host::Host& host) {
  for (const auto& pool : host.pools) pool->close();
  if (!host.root) return nullptr;
  return std::make_shared<Remains>(Remains{std::move(host.root), std::move(host.mounts)});
}

Status release(Remains& remains) {
  remains.mounts.reset();
  for (int pause = 50; !isUnused(remains.root) && !isCancelled();
       pause = std::min(pause * 2, 5000)) {
    usleep(pause);
  }
  remains.root.reset();
  return Done{};
}

// `info` is (settings of the table, root or undefined). It takes the root from its handle.
Napi::Value createHost(const Napi::CallbackInfo& info) {
  const Arguments settings(info[0]);
  const auto made = std::make_shared<host::Host>(
      host::TableSettings{static_cast<host::TableSettings::Source>(settings.integer("source")),
                          settings.texts("remoteTypes")},
      info[1].IsUndefined() ? nullptr : std::move(fromHandle<const Root>(info[1])));
  made->teardownKey = Runtime::of(info.Env()).atTeardown([made] {
    if (auto remains = close(*made)) {
      (void)startAbandonableThread("hoststate-close", [remains = std::move(remains)] {});
    }
  });
  return toHandle(info.Env(), made);
}

Napi::Value walkEndToJs(Napi::Env env, const fs::WalkEnd& end) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("index", static_cast<double>(end.index));
  object.Set("path", toText(env, end.failure.path));
  const auto& link = end.failure.symlink;
  if (link && !link->leadsElsewhere) {
    object.Set("target", toText(env, link->target));
    object.Set("owner", link->owner);
  } else if (!link && end.failure.code != ENOENT && end.failure.code != ENOTDIR) {
    object.Set("hasFailed", true);
  }
  return object;
}

}  // namespace

host::Host& openHostOf(Napi::Value handle) {
  host::Host& found = *fromHandle<host::Host>(handle);
  if (!found.mounts) throw Napi::Error::New(handle.Env(), "the host is closed");
  return found;
}

void exportHost(Napi::Env env, Napi::Object exports) {
  exports.Set("createHost", Napi::Function::New(env, createHost));
  exportCall(
      exports, "findWalkEnds",
      [](const Arguments& args) {
        return [paths = args.texts("paths")]() -> Result<std::vector<fs::WalkEnd>> {
          return fs::findWalkEnds(paths);
        };
      },
      [](Napi::Env env, const auto& ends) { return toArray(env, ends, walkEndToJs); });
  exportCall(exports, "closeHost", [](const Arguments& args) {
    host::Host& closing = openHostOf(args.get("host"));
    const auto remains = close(closing);
    Runtime::of(args.get("host").Env()).forgetTeardown(closing.teardownKey);
    return [remains] { return release(*remains); };
  });
  exportCall(
      exports, "openRoot",
      [](const Arguments& args) {
        return [kind = static_cast<host::RootKind>(args.integer("kind")),
                path = args.text("path")] { return host::openRoot(kind, path); };
      },
      [](Napi::Env env, const host::OpenedRoot& opened) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("root", toHandle(env, opened.root));
        object.Set("fd", opened.root->directory.get());
        object.Set("namespace", opened.namespaceName);
        object.Set("identity", opened.identity);
        if (const auto& ids = opened.root->ids) {
          object.Set("userMap", ids->users);
          object.Set("groupMap", ids->groups);
        }
        return object;
      });
}

}  // namespace hoststate
