#include <sys/sysmacros.h>

#include "binding/modules.h"
#include "binding/runtime.h"
#include "fs/accounts.h"
#include "fs/contents.h"
#include "fs/copy.h"
#include "fs/draft.h"
#include "fs/empty.h"
#include "fs/look.h"
#include "fs/replace.h"
#include "fs/tree.h"
#include "fs/writers.h"

namespace hoststate {
namespace {

fs::Attributes readAttributes(const Arguments& args) {
  return {args.integer("mode", -1), args.integer("uid", -1), args.integer("gid", -1)};
}

fs::Seen readSeen(const Arguments& args) {
  const auto text = [&](const char* name) { return args.has(name) ? args.text(name) : ""; };
  return {text("identity"), text("version"), args.integer("mountId", -1)};
}

fs::SeenFile readSeenFile(const Arguments& args) { return {args.text("path"), readSeen(args)}; }

std::string deviceName(dev_t device) {
  return std::to_string(major(device)) + ":" + std::to_string(minor(device));
}

Napi::Object inspectionToJs(Napi::Env env, const fs::Inspection& inspection) {
  const struct stat& status = inspection.status;
  Napi::Object object = Napi::Object::New(env);
  object.Set("mode", status.st_mode);
  object.Set("uid", status.st_uid);
  object.Set("gid", status.st_gid);
  object.Set("size", static_cast<double>(status.st_size));
  object.Set("links", static_cast<double>(status.st_nlink));
  object.Set("identity", inspection.seen.identity);
  object.Set("version", inspection.seen.version);
  if (S_ISBLK(status.st_mode)) object.Set("blockDevice", deviceName(status.st_rdev));
  if (S_ISLNK(status.st_mode)) object.Set("linkTarget", toText(env, inspection.linkTarget));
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

Napi::Object lookToJs(Napi::Env env, const fs::Look& look) {
  Napi::Object object = look.found ? inspectionToJs(env, *look.found) : Napi::Object::New(env);
  if (!look.found) object.Set("missing", toText(env, look.missing));
  if (look.hasLeftover) object.Set("hasLeftover", true);
  if (look.holds) object.Set("holds", *look.holds);
  return object;
}

template <typename T>
struct Change {
  Result<T> result;
  fs::Progress progress;
};

// As `exportCall`, for work that takes a Progress. The call gives `{ value }` or, for a failure
// after something has changed, `{ failure, progress }`.
template <typename Prepare, typename Convert>
void exportChange(Napi::Object exports, const char* name, Prepare prepare, Convert convert) {
  exportCall(
      exports, name,
      [prepare](const Arguments& args) {
        return [work = prepare(args)] {
          fs::Progress progress;
          auto result = work(progress);
          using Outcome = Change<std::decay_t<decltype(*result)>>;
          if (!result && !progress.any()) return Result<Outcome>(result.failure());
          return Result<Outcome>(Outcome{std::move(result), progress});
        };
      },
      [convert](Napi::Env env, const auto& change) {
        Napi::Object object = Napi::Object::New(env);
        if (change.result) {
          object.Set("value", convert(env, *change.result));
          return object;
        }
        Napi::Object progress = Napi::Object::New(env);
        progress.Set("owner", change.progress.owner);
        progress.Set("mode", change.progress.mode);
        progress.Set("contents", change.progress.contents);
        progress.Set("entries", static_cast<double>(change.progress.entries));
        object.Set("progress", progress);
        object.Set("failure", toJs(env, change.result.failure()));
        return object;
      });
}

template <typename Prepare>
void exportChange(Napi::Object exports, const char* name, Prepare prepare) {
  exportChange(exports, name, prepare, [](Napi::Env env, Done) { return env.Undefined(); });
}

void exportEntries(Napi::Object exports) {
  exportCall(
      exports, "resolve",
      [](const Arguments& args) {
        return [path = args.text("path")]() -> Result<int64_t> {
          const Result<Fd> fd = fs::openPath(path);
          return fd ? fs::mountIdOf(*fd) : fd.failure();
        };
      },
      [](Napi::Env env, int64_t mountId) { return Napi::Number::New(env, mountId); });
  exportCall(
      exports, "inspect",
      [](const Arguments& args) {
        fs::LookRequest request{args.flag("noFollow"),
                                args.flag("askFilesystem"),
                                args.flag("askLeftover"),
                                args.flag("mayBeMissing"),
                                {}};
        if (args.has("contents")) request.contents = args.bytes("contents");
        return [path = args.text("path"), request = std::move(request)] {
          return fs::lookAt(path, request);
        };
      },
      lookToJs);
  exportCall(
      exports, "inspectFd",
      [](const Arguments& args) {
        return [fd = args.integer("fd")] { return fs::inspect(fs::openOwnFd(fd), {}, false); };
      },
      inspectionToJs);
  exportChange(exports, "setAttributes", [](const Arguments& args) {
    return [path = args.text("path"), seen = readSeen(args),
            attributes = readAttributes(args)](fs::Progress& progress) {
      return fs::setAttributes(path, seen, attributes, progress);
    };
  });
  exportChange(exports, "makeDirectory", [](const Arguments& args) {
    return [path = args.text("path"), attributes = readAttributes(args),
            mountId = args.integer("mountId", -1)](fs::Progress& progress) {
      return fs::makeDirectory(path, attributes, mountId, progress);
    };
  });
  exportChange(
      exports, "makeDirectories",
      [](const Arguments& args) {
        return [path = args.text("path"), attributes = readAttributes(args),
                mountId = args.integer("mountId", -1)](fs::Progress& progress) {
          return fs::makeDirectories(path, attributes, mountId, progress);
        };
      },
      [](Napi::Env env, const std::vector<fs::Made>& made) {
        return toArray(env, made, [](Napi::Env env, const fs::Made& one) {
          Napi::Object object = inspectionToJs(env, one.inspection);
          object.Set("path", toText(env, one.path));
          return object;
        });
      });
  exportCall(
      exports, "makeFile",
      [](const Arguments& args) {
        return [path = args.text("path"), mountId = args.integer("mountId", -1)] {
          return fs::makeFile(path, mountId);
        };
      },
      inspectionToJs);
  exportChange(exports, "makeSymlink", [](const Arguments& args) {
    return [path = args.text("path"), target = args.text("target"), owner = readAttributes(args),
            seen = readSeen(args)](fs::Progress& progress) {
      return fs::makeSymlink(path, target, owner, seen, progress);
    };
  });
  exportCall(
      exports, "listDirectory",
      [](const Arguments& args) {
        return [path = args.text("path"), most = args.integer("most", -1)] {
          return fs::listDirectory(path, most);
        };
      },
      [](Napi::Env env, const std::vector<std::string>& names) {
        return toArray(env, names, toText);
      });
}

void exportRemovals(Napi::Object exports) {
  exportCall(
      exports, "checkRemovable",
      [](const Arguments& args) {
        return [path = args.text("path"), mindsWriters = args.flag("mindsWriters")] {
          return fs::checkRemovable(path, mindsWriters);
        };
      },
      [](Napi::Env env, uint64_t count) { return Napi::Number::New(env, count); });
  exportChange(exports, "removeEntry", [](const Arguments& args) {
    return [path = args.text("path"), isDirectory = args.flag("isDirectory"),
            seen = readSeen(args)](fs::Progress& progress) {
      return fs::removeEntry(path, isDirectory, seen, progress);
    };
  });
  exportChange(exports, "emptyDirectory", [](const Arguments& args) {
    return [path = args.text("path"), seen = readSeen(args)](fs::Progress& progress) {
      return fs::emptyDirectory(path, seen, progress);
    };
  });
  exportCall(
      exports, "removeLeftover",
      [](const Arguments& args) {
        return [path = args.text("path")] { return fs::removeLeftover(path); };
      },
      [](Napi::Env env, bool found) { return Napi::Boolean::New(env, found); });
}

void exportContents(Napi::Object exports) {
  exportCall(
      exports, "readFile",
      [](const Arguments& args) {
        const fs::ReadRequest request{static_cast<size_t>(args.integer("maxBytes")),
                                      args.integer("offset", -1), args.flag("whileWritten"),
                                      args.flag("askSecret"), args.integer("mountId", -1)};
        return [path = args.text("path"), request]() -> Result<std::optional<fs::FileContents>> {
          Result<fs::FileContents> file = fs::readFile(path, request);
          if (file) return std::optional(std::move(*file));
          if (file.failure().code != ENOENT) return file.failure();
          return std::optional<fs::FileContents>();
        };
      },
      [](Napi::Env env, const std::optional<fs::FileContents>& found) -> Napi::Value {
        if (!found) return env.Undefined();
        const fs::FileContents& file = *found;
        Napi::Object object = inspectionToJs(env, file.inspection);
        object.Set("contents", Napi::Buffer<char>::Copy(env, file.bytes.data(), file.bytes.size()));
        if (file.isSecret) object.Set("isSecret", true);
        return object;
      });
  exportChange(exports, "replaceFile", [](const Arguments& args) {
    fs::Replacement replacement{args.bytes("contents"), readAttributes(args),
                                readSeen(args),         args.flag("isNew"),
                                std::nullopt,           args.flag("isSecret")};
    if (args.has("expected")) replacement.expected = args.bytes("expected");
    if (args.has("source")) replacement.source = readAttributes(Arguments(args.get("source")));
    if (args.has("copyOf")) replacement.copyOf = readSeenFile(Arguments(args.get("copyOf")));
    return [path = args.text("path"), replacement = std::move(replacement),
            write = args.flag("inPlace") ? fs::overwriteFile : fs::replaceFile](
               fs::Progress& progress) { return write(path, replacement, progress); };
  });
  exportCall(
      exports, "compareFiles",
      [](const Arguments& args) {
        return [file = readSeenFile(args), other = readSeenFile(Arguments(args.get("other")))] {
          return fs::haveSameContents(file, other);
        };
      },
      [](Napi::Env env, bool isSame) { return Napi::Boolean::New(env, isSame); });
  exportCall(
      exports, "findWriters",
      [](const Arguments& args) {
        return [path = args.text("path")] { return fs::findWriters(path); };
      },
      [](Napi::Env env, const std::vector<fs::Writer>& writers) {
        return toArray(env, writers, [](Napi::Env env, const fs::Writer& writer) {
          Napi::Object object = Napi::Object::New(env);
          object.Set("pid", writer.pid);
          object.Set("command", toText(env, writer.command));
          return object;
        });
      });
}

fs::TreeRule readTreeRule(const Arguments& args) {
  const auto attributes = [](const Arguments& of, const char* name) {
    return readAttributes(Arguments(of.get(name)));
  };
  fs::TreeRule rule{attributes(args, "directories"),
                    attributes(args, "files"),
                    args.integer("maxDepth", -1),
                    args.flag("skipHardLinks"),
                    args.flag("apply"),
                    readSeen(args),
                    {}};
  if (args.has("modeChange")) {
    const Arguments change(args.get("modeChange"));
    const auto bits = [&](const char* name) { return static_cast<mode_t>(change.integer(name)); };
    rule.modeChange = {bits("add"), bits("addIfExecutable"), bits("remove"),
                       change.flag("ofDirectories"), change.flag("ofFiles")};
  }
  const auto exemptions = args.get("exemptions").As<Napi::Array>();
  for (uint32_t i = 0; i < exemptions.Length(); ++i) {
    const Arguments one(exemptions.Get(i));
    rule.exemptions.emplace(one.text("path"),
                            fs::Exemption{attributes(one, "own"), attributes(one, "directories"),
                                          attributes(one, "files"), one.integer("maxDepth", -1)});
  }
  for (std::string& path : args.texts("skipped")) rule.skipped.insert(std::move(path));
  return rule;
}

void exportTree(Napi::Object exports) {
  exportChange(
      exports, "adjustTree",
      [](const Arguments& args) {
        return [path = args.text("path"), rule = readTreeRule(args)](fs::Progress& progress) {
          return fs::adjustTree(path, rule, progress);
        };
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
  exportRemovals(exports);
  exportContents(exports);
  exportTree(exports);
  exportAccounts(exports);
}

}  // namespace hoststate
