#include <sys/sysmacros.h>

#include <cstdio>

#include "base/syscalls.h"
#include "binding/image.h"
#include "binding/modules.h"
#include "binding/runtime.h"
#include "fs/listing.h"
#include "mount/detached.h"
#include "mount/namespaces.h"
#include "mount/references.h"
#include "mount/scratch.h"
#include "mount/syscalls.h"

namespace hoststate {
namespace {

// A detached mount that JS holds on to between calls.
using HeldMount = std::shared_ptr<Fd>;

mount::Target readTarget(const Arguments& args) {
  return {args.text("path"), args.integer("mountId", -1)};
}

mount::Target readSource(const Arguments& args) {
  return {args.text("source"), args.integer("sourceMountId", -1),
          static_cast<int>(args.integer("sourceFd", -1))};
}

mount::NewMount readNewMount(const Arguments& args) {
  mount::NewMount request{
      args.text("source"), args.text("fstype"), static_cast<uint64_t>(args.integer("flags")),
      args.text("data"),   std::nullopt,        args.flag("logsNothing")};
  if (args.has("image")) request.image = readImage(Arguments(args.get("image")));
  return request;
}

// Takes it from JS, so that it is closed on a pool thread: the last close may flush a filesystem.
HeldMount takeHeld(const Arguments& args) { return std::move(fromHandle<Fd>(args.get("held"))); }

void exportSyscalls(Napi::Object exports) {
  exportCall(exports, "mountFilesystem", [](const Arguments& args) {
    return [request = readNewMount(args), target = readTarget(args)] {
      return mount::mountFilesystem(request, target);
    };
  });
  exportCall(exports, "remountSuperblock", [](const Arguments& args) {
    const auto data = args.has("data") ? std::optional(args.text("data")) : std::nullopt;
    return [target = readTarget(args), flags = args.integer("flags"), data] {
      return mount::remountSuperblock(target, flags, data);
    };
  });
  exportCall(exports, "bind", [](const Arguments& args) {
    return [source = readSource(args), target = readTarget(args),
            recursive = args.flag("recursive")] { return mount::bind(source, target, recursive); };
  });
  exportCall(exports, "changeMount", [](const Arguments& args) {
    return [target = readTarget(args), flags = args.integer("flags")] {
      return mount::changeMount(target, flags);
    };
  });
  exportCall(exports, "unmount", [](const Arguments& args) {
    return
        [target = readTarget(args), lazy = args.flag("lazy"), force = args.flag("force"),
         mayLock = args.flag("mayLock")] { return mount::unmount(target, lazy, force, mayLock); };
  });
}

void exportDetached(Napi::Object exports) {
  exportCall(exports, "bindWithAttributes", [](const Arguments& args) {
    return [source = readSource(args), target = readTarget(args), set = args.integer("set"),
            clear = args.integer("clear"), recursive = args.flag("recursive")]() -> Status {
      if (!isAllowed(Syscall::kMoveMount)) return lastFailure("move_mount", target.path);
      const Result<Fd> tree = mount::cloneMount(source, recursive);
      if (!tree) return tree.failure();
      const Status changed = mount::setMountAttributes(*tree, set, clear, target.path);
      return changed ? mount::attachMount(*tree, target) : changed;
    };
  });
  exportCall(exports, "mountByWords", [](const Arguments& args) {
    return [request = readNewMount(args), words = args.texts("words"), target = readTarget(args),
            attributes = static_cast<unsigned>(args.integer("attributes"))] {
      return mount::mountByWords(request, words, attributes, target);
    };
  });
  exportCall(
      exports, "holdMount",
      [](const Arguments& args) {
        return [target = readTarget(args)]() -> Result<HeldMount> {
          Result<Fd> tree = mount::cloneMount(target, true);
          if (!tree) return tree.failure();
          return std::make_shared<Fd>(std::move(*tree));
        };
      },
      toHandle<Fd>);
  exportCall(
      exports, "isHeldMountEmpty",
      [](const Arguments& args) {
        return [held = fromHandle<Fd>(args.get("held"))]() -> Result<bool> {
          Result<fs::Listing> listing = fs::Listing::open(held ? held->get() : -1, ".", "");
          if (!listing) return listing.failure();
          return listing->next() == nullptr && errno == 0;
        };
      },
      Napi::Boolean::New);
  exportCall(
      exports, "tryFilesystem",
      [](const Arguments& args) {
        return [request = readNewMount(args), words = args.texts("words"),
                path = args.text("path")] { return mount::tryFilesystem(request, words, path); };
      },
      Napi::Boolean::New);
  exportCall(
      exports, "showScratchMount",
      [](const Arguments& args) {
        const auto remountData =
            args.has("remountData") ? std::optional(args.text("remountData")) : std::nullopt;
        const mount::Scratch scratch{args.text("fstype"), args.text("data"), remountData,
                                     args.text("workspaceType"), args.flag("needsData")};
        return [scratch] { return mount::showScratchMount(scratch); };
      },
      [](Napi::Env env, const std::string& line) { return toText(env, line); });
  exportCall(exports, "releaseMount", [](const Arguments& args) {
    const auto target = args.has("path") ? std::optional(readTarget(args)) : std::nullopt;
    return [held = takeHeld(args), target]() -> Status {
      if (!held) return Failure{EBADF, "move_mount"};
      const Fd tree = std::move(*held);
      return target ? mount::attachMount(tree, *target) : Done{};
    };
  });
  exportCall(
      exports, "findRefusedOption",
      [](const Arguments& args) {
        return [fstype = args.text("fstype"), words = args.texts("words")] {
          return mount::findRefusedOption(fstype, words);
        };
      },
      [](Napi::Env env, const mount::Refusal& refusal) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("index", refusal.index);
        object.Set("reason", toText(env, refusal.reason));
        return object;
      });
}

Napi::Object processToJs(Napi::Env env, const mount::Process& process) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("pid", process.pid);
  object.Set("command", toText(env, process.command));
  object.Set("namespace", toText(env, process.mountNamespace));
  object.Set("cgroups", toText(env, process.cgroups));
  return object;
}

Napi::Value referenceToJs(Napi::Env env, const mount::Reference& reference) {
  Napi::Object object = processToJs(env, reference.process);
  object.Set("kind", reference.kind);
  object.Set("path", toText(env, reference.path));
  object.Set("mountId", reference.mountId);
  object.Set("isOnDevice", reference.isOnDevice);
  return object;
}

Napi::Value foreignMountsToJs(Napi::Env env, const mount::ForeignMounts& found) {
  Napi::Object object = processToJs(env, found.process);
  object.Set("root", toText(env, found.root));
  object.Set("lines", toText(env, found.lines));
  return object;
}

mount::Share readShare(const Arguments& args) {
  return {args.integer("share"), args.integer("shares")};
}

void exportLookups(Napi::Object exports) {
  exportCall(
      exports, "findForeignMounts",
      [](const Arguments& args) {
        const mount::MountFilter filter{args.text("except"), args.texts("devices"),
                                        args.texts("sources"), args.texts("types"),
                                        args.flag("withChildren")};
        return
            [filter, share = readShare(args)] { return mount::findForeignMounts(filter, share); };
      },
      [](Napi::Env env, const std::vector<mount::ForeignMounts>& found) {
        return toArray(env, found, foreignMountsToJs);
      });
  exportCall(
      exports, "findReferences",
      [](const Arguments& args) {
        mount::Sought sought{args.texts("directories"), args.texts("sockets"), {}};
        for (const std::string& device : args.texts("devices")) {
          unsigned major = 0, minor = 0;
          std::sscanf(device.c_str(), "%u:%u", &major, &minor);
          sought.devices.push_back(makedev(major, minor));
        }
        return [sought, share = readShare(args)] { return mount::findReferences(sought, share); };
      },
      [](Napi::Env env, const mount::References& references) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("found", toArray(env, references.found, referenceToJs));
        object.Set("complete", references.complete);
        return object;
      });
}

}  // namespace

void exportMount(Napi::Env, Napi::Object exports) {
  exportSyscalls(exports);
  exportDetached(exports);
  exportLookups(exports);
}

}  // namespace hoststate
