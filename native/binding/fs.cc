#include <sys/sysmacros.h>

#include "binding/modules.h"
#include "binding/runtime.h"
#include "fs/accounts.h"
#include "fs/contents.h"
#include "fs/tree.h"

namespace hoststate {
namespace {

fs::Attributes readAttributes(const Arguments& args) {
  return {args.integer("mode", -1), args.integer("uid", -1), args.integer("gid", -1)};
}

std::string deviceName(dev_t device) {
  return std::to_string(major(device)) + ":" + std::to_string(minor(device));
}

Napi::Object statusToJs(Napi::Env env, const struct stat& status) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("mode", status.st_mode);
  object.Set("uid", status.st_uid);
  object.Set("gid", status.st_gid);
  object.Set("size", static_cast<double>(status.st_size));
  object.Set("links", static_cast<double>(status.st_nlink));
  object.Set("identity", fs::identityOf(status));
  if (S_ISBLK(status.st_mode)) object.Set("blockDevice", deviceName(status.st_rdev));
  return object;
}

Napi::Value inspectionToJs(Napi::Env env, const fs::Inspection& inspection) {
  Napi::Object object = statusToJs(env, inspection.status);
  if (const auto& filesystem = inspection.filesystem) {
    const double block = filesystem->f_frsize ? filesystem->f_frsize : filesystem->f_bsize;
    Napi::Object usage = Napi::Object::New(env);
    usage.Set("totalBytes", block * filesystem->f_blocks);
    usage.Set("freeBytes", block * filesystem->f_bfree);
    usage.Set("availableBytes", block * filesystem->f_bavail);
    usage.Set("totalInodes", static_cast<double>(filesystem->f_files));
    usage.Set("freeInodes", static_cast<double>(filesystem->f_ffree));
    object.Set("usage", usage);
  }
  return object;
}

void exportEntries(Napi::Object exports) {
  exportCall(exports, "resolve", [](const Arguments& args) {
    return [path = args.text("path")]() -> Status {
      const Result<Fd> fd = fs::openPath(path);
      return fd ? Status(Done{}) : fd.failure();
    };
  });
  exportCall(
      exports, "inspect",
      [](const Arguments& args) {
        return [path = args.text("path"), noFollow = args.flag("noFollow"),
                ask = args.flag("askFilesystem")] { return fs::inspect(path, noFollow, ask); };
      },
      inspectionToJs);
  exportCall(exports, "setAttributes", [](const Arguments& args) {
    return [path = args.text("path"), identity = args.text("identity"),
            attributes = readAttributes(args)] {
      return fs::setAttributes(path, identity, attributes);
    };
  });
  exportCall(exports, "makeDirectory", [](const Arguments& args) {
    return [path = args.text("path"), attributes = readAttributes(args),
            mountId = args.integer("mountId", -1)] {
      return fs::makeDirectory(path, attributes, mountId);
    };
  });
  exportCall(exports, "makeFile", [](const Arguments& args) {
    return [path = args.text("path"), mountId = args.integer("mountId", -1)] {
      return fs::makeFile(path, mountId);
    };
  });
  exportCall(exports, "removeEntry", [](const Arguments& args) {
    return [path = args.text("path"), isDirectory = args.flag("isDirectory")] {
      return fs::removeEntry(path, isDirectory);
    };
  });
  exportCall(
      exports, "isEmptyDirectory",
      [](const Arguments& args) {
        return [path = args.text("path")] { return fs::isEmptyDirectory(path); };
      },
      [](Napi::Env env, bool isEmpty) { return Napi::Boolean::New(env, isEmpty); });
}

void exportContents(Napi::Object exports) {
  exportCall(
      exports, "readFile",
      [](const Arguments& args) {
        return [path = args.text("path"), maxBytes = args.integer("maxBytes")] {
          return fs::readFile(path, maxBytes);
        };
      },
      [](Napi::Env env, const fs::FileContents& file) {
        Napi::Object object = statusToJs(env, file.status);
        object.Set("contents", Napi::Buffer<char>::Copy(env, file.bytes.data(), file.bytes.size()));
        return object;
      });
  exportCall(exports, "replaceFile", [](const Arguments& args) {
    fs::Replacement replacement{args.bytes("contents"), readAttributes(args), std::nullopt,
                                args.integer("mountId", -1)};
    if (args.has("expected")) replacement.expected = args.bytes("expected");
    return [path = args.text("path"), replacement = std::move(replacement)] {
      return fs::replaceFile(path, replacement);
    };
  });
}

void exportTree(Napi::Object exports) {
  exportCall(
      exports, "adjustTree",
      [](const Arguments& args) {
        const fs::TreeRule rule{readAttributes(Arguments(args.get("directories"))),
                                readAttributes(Arguments(args.get("files"))),
                                args.integer("maxDepth", -1),
                                args.flag("skipHardLinks"),
                                args.flag("apply"),
                                args.integer("mountId", -1)};
        return [path = args.text("path"), rule] { return fs::adjustTree(path, rule); };
      },
      [](Napi::Env env, const fs::TreeDifference& difference) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("count", static_cast<double>(difference.count));
        object.Set("skippedHardLinks", static_cast<double>(difference.skippedHardLinks));
        object.Set("examples", toArray(env, difference.examples, toText));
        return object;
      });
}

void exportAccounts(Napi::Object exports) {
  exportCall(
      exports, "findAccount",
      [](const Arguments& args) {
        const fs::Account wanted{args.has("name") ? args.text("name") : "", args.integer("id", -1)};
        return
            [isGroup = args.flag("isGroup"), wanted] { return fs::findAccount(isGroup, wanted); };
      },
      [](Napi::Env env, const std::optional<fs::Account>& account) -> Napi::Value {
        if (!account) return env.Undefined();
        Napi::Object object = Napi::Object::New(env);
        object.Set("name", toText(env, account->name));
        object.Set("id", account->id);
        return object;
      });
}

}  // namespace

void exportFs(Napi::Env, Napi::Object exports) {
  exportEntries(exports);
  exportContents(exports);
  exportTree(exports);
  exportAccounts(exports);
}

}  // namespace hoststate
