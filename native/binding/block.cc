#include <fcntl.h>

#include "binding/image.h"
#include "binding/modules.h"
#include "binding/monitor.h"
#include "binding/runtime.h"
#include "block/blkid.h"
#include "block/devices.h"
#include "block/eject.h"
#include "block/grow.h"
#include "block/subvolume.h"
#include "block/swap.h"

namespace hoststate {
namespace {

struct HeldLoop {
  std::shared_ptr<Fd> fd;
  std::string device;
};

Napi::Object signatureToJs(Napi::Env env, const block::Signature& values) {
  Napi::Object object = Napi::Object::New(env);
  for (const auto& [name, value] : values) object.Set(name, toText(env, value));
  return object;
}

Napi::Value growthToJs(Napi::Env env, const block::Growth& growth) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("fromBytes", static_cast<double>(growth.fromBytes));
  object.Set("toBytes", static_cast<double>(growth.toBytes));
  return object;
}

// `info` is (a word that a uevent must have, listener).
Napi::Value monitorDevices(const Napi::CallbackInfo& info) {
  Result<Fd> opened = block::openUevents();
  if (!opened) return toJs(info.Env(), opened.failure());
  const auto socket = std::make_shared<Fd>(std::move(*opened));
  const auto hasChanged = [socket, word = toBytes(info[0])] {
    return block::readUevents(*socket, word);
  };
  return startMonitor(info[1], {{socket->get()}, hasChanged, [] {}});
}

// `info` is (listener). The kernel wakes the readers of /proc/swaps at each swapon and swapoff.
Napi::Value monitorSwap(const Napi::CallbackInfo& info) {
  const auto file = std::make_shared<Fd>(open("/proc/swaps", O_RDONLY | O_CLOEXEC));
  if (!*file) return toJs(info.Env(), lastFailure("open", "/proc/swaps"));
  return startMonitor(info[0], {{file->get()}, [file] { return true; }, [] {}});
}

void exportQueries(Napi::Object exports) {
  exportCall(
      exports, "describeDevices",
      [](const Arguments& args) {
        return [all = args.flag("all"), details = args.flag("details")] {
          return block::describeDevices(all, details);
        };
      },
      toText);
  exportCall(
      exports, "readSignature",
      [](const Arguments& args) {
        return [volume = readImage(args)] { return block::readSignature(volume); };
      },
      signatureToJs);
  exportCall(
      exports, "readVolumeContents",
      [](const Arguments& args) {
        return [path = args.text("path"), asksClaim = args.flag("asksClaim")] {
          return block::readContents(path, asksClaim);
        };
      },
      [](Napi::Env env, const block::Contents& contents) {
        Napi::Object object = signatureToJs(env, contents.signature);
        object.Set("sizeBytes", static_cast<double>(contents.sizeBytes));
        object.Set("isAmbiguous", contents.isAmbiguous);
        object.Set("isErased", contents.isErased);
        object.Set("isClaimed", contents.isClaimed);
        object.Set("looksRandom", contents.looksRandom);
        object.Set("hasGptHeader", contents.hasGptHeader);
        return object;
      });
}

void exportLoops(Napi::Object exports) {
  exportCall(
      exports, "attachLoop",
      [](const Arguments& args) {
        const block::LoopMode mode{args.flag("readOnly"), args.flag("lasts"),
                                   args.flag("partitions")};
        return [image = readImage(args), mode]() -> Result<HeldLoop> {
          Result<block::LoopDevice> loop = block::attachLoop(image, mode);
          if (!loop) return loop.failure();
          if (mode.lasts) loop->fd.reset();
          return HeldLoop{std::make_shared<Fd>(std::move(loop->fd)), loop->path};
        };
      },
      [](Napi::Env env, const HeldLoop& loop) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("held", toHandle(env, loop.fd));
        object.Set("device", toText(env, loop.device));
        return object;
      });
  exportCall(
      exports, "identifyLoopFile",
      [](const Arguments& args) {
        return [path = args.text("path")] { return block::identifyLoopFile(path); };
      },
      toText);
  exportCall(exports, "detachLoop", [](const Arguments& args) {
    return [path = args.text("path"), file = args.text("file"), isBound = args.flag("isBound")] {
      return block::detachLoop(path, file, isBound);
    };
  });
  exportCall(
      exports, "resizeLoop",
      [](const Arguments& args) {
        return [path = args.text("path")] { return block::resizeLoop(path); };
      },
      growthToJs);
}

void exportEjecting(Napi::Object exports) {
  exportCall(
      exports, "lockDisk",
      [](const Arguments& args) {
        return [path = args.text("path")]() -> Result<std::shared_ptr<Fd>> {
          Result<Fd> disk = block::lockDisk(path);
          if (!disk) return disk.failure();
          return std::make_shared<Fd>(std::move(*disk));
        };
      },
      [](Napi::Env env, const std::shared_ptr<Fd>& disk) { return toHandle(env, disk); });
  exportCall(exports, "requireUnlockedDisk", [](const Arguments& args) {
    return [path = args.text("path")] { return block::requireUnlockedDisk(path); };
  });
  exportCall(exports, "removeDisk", [](const Arguments& args) {
    return [disk = fromHandle<Fd>(args.get("held")), path = args.text("path")] {
      return block::removeDisk(*disk, path);
    };
  });
}

}  // namespace

void exportBlock(Napi::Env env, Napi::Object exports) {
  exports.Set("monitorDevices", Napi::Function::New(env, monitorDevices));
  exports.Set("monitorSwap", Napi::Function::New(env, monitorSwap));
  exportQueries(exports);
  exportLoops(exports);
  exportEjecting(exports);
  exportCall(
      exports, "growFilesystem",
      [](const Arguments& args) {
        const block::GrowRequest request{args.text("path"),
                                         args.integer("mountId"),
                                         static_cast<block::GrowMethod>(args.integer("method")),
                                         args.text("device"),
                                         args.flag("apply"),
                                         args.text("fstype")};
        return [request] { return block::growFilesystem(request); };
      },
      growthToJs);
  exportCall(
      exports, "defaultSubvolume",
      [](const Arguments& args) {
        return [path = args.text("path"), mountId = args.integer("mountId")] {
          return block::defaultSubvolume(path, mountId);
        };
      },
      [](Napi::Env env, uint64_t id) { return toText(env, std::to_string(id)); });
  exportCall(exports, "clearHibernationMark", [](const Arguments& args) {
    return [path = args.text("path"),
            seen = fs::Seen{args.text("identity"), "", args.integer("mountId", -1)}] {
      return block::clearHibernationMark(path, seen);
    };
  });
  exportCall(exports, "switchSwap", [](const Arguments& args) {
    const auto flags = args.has("flags") ? std::optional<int>(args.integer("flags")) : std::nullopt;
    return [path = args.text("path"),
            seen = fs::Seen{args.text("identity"), "", args.integer("mountId", -1)},
            flags] { return block::switchSwap(path, seen, flags); };
  });
}

}  // namespace hoststate
