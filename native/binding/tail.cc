#include <algorithm>
#include <cstring>

#include "binding/modules.h"
#include "binding/runtime.h"
#include "tail/log_file.h"

namespace hoststate {
namespace {

std::vector<tail::HeldFilePtr> readFiles(const Arguments& args) {
  const auto handles = args.get("files").As<Napi::Array>();
  std::vector<tail::HeldFilePtr> files(handles.Length());
  for (uint32_t i = 0; i < files.size(); ++i) files[i] = fromHandle<tail::HeldFile>(handles.Get(i));
  return files;
}

std::vector<tail::ReadRequest> readRequests(const Arguments& args) {
  const std::vector<tail::HeldFilePtr> files = readFiles(args);
  const auto numbers = args.get("ranges").As<Napi::Float64Array>();
  if (numbers.ElementLength() != files.size() * 3) {
    throw Napi::TypeError::New(numbers.Env(), "each file needs three numbers");
  }
  std::vector<tail::ReadRequest> requests;
  for (size_t i = 0; i < files.size(); ++i) {
    const double* range = numbers.Data() + i * 3;
    requests.push_back(
        {files[i], static_cast<int64_t>(range[0]), static_cast<size_t>(range[1]), range[2] != 0});
  }
  return requests;
}

Napi::Value readsToJs(Napi::Env env, const std::shared_ptr<tail::Reads>& reads) {
  const size_t size = reads->statuses.size() * sizeof(tail::ReadStatus);
  auto statuses = Napi::Float64Array::New(env, size / sizeof(double));
  if (size > 0) std::memcpy(statuses.Data(), reads->statuses.data(), size);
  Napi::Object failures = Napi::Object::New(env);
  for (uint32_t i = 0; i < reads->statuses.size(); ++i) {
    const int error = static_cast<int>(reads->statuses[i].error);
    if (error != 0) failures.Set(i, toJs(env, Failure{error, "read"}));
  }
  Napi::Object object = Napi::Object::New(env);
  object.Set("statuses", statuses);
  object.Set("failures", failures);
  object.Set("bytes", toHandle(env, reads));
  object.Set("length", static_cast<double>(reads->length));
  return object;
}

// `info` is (the bytes of a read, a Buffer). JS brings the Buffer, so that it can use one again.
void moveBytes(const Napi::CallbackInfo& info) {
  tail::Reads& reads = *fromHandle<tail::Reads>(info[0]);
  auto into = info[1].As<Napi::Uint8Array>();
  const size_t length = std::min(std::exchange(reads.length, 0), into.ByteLength());
  if (length > 0) std::memcpy(into.Data(), reads.bytes.get(), length);
  reads = {};
}

Napi::Value openedToJs(Napi::Env env, const tail::OpenedLog& opened) {
  Napi::Object object = Napi::Object::New(env);
  object.Set("file", toHandle(env, opened.file));
  object.Set("identity", opened.identity);
  object.Set("inode", opened.inode);
  object.Set("birthMs", opened.birthMs);
  return object;
}

Napi::Value namesToJs(Napi::Env env, const std::vector<tail::Name>& names) {
  std::string joined;
  auto inodes = Napi::Float64Array::New(env, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    joined.append(i == 0 ? "" : "/").append(names[i].name);
    inodes[i] = names[i].inode;
  }
  Napi::Object object = Napi::Object::New(env);
  object.Set("names", toText(env, joined));
  object.Set("inodes", inodes);
  return object;
}

}  // namespace

void exportTail(Napi::Env env, Napi::Object exports) {
  exports.Set("moveBytes", Napi::Function::New(env, moveBytes));
  exportCall(
      exports, "openLog",
      [](const Arguments& args) {
        return [path = args.text("path")] { return tail::openLog(path); };
      },
      openedToJs);
  exportCall(
      exports, "openLogs",
      [](const Arguments& args) {
        return [paths = args.texts("paths")]() -> Result<std::vector<Result<tail::OpenedLog>>> {
          std::vector<Result<tail::OpenedLog>> opened;
          for (const std::string& path : paths) opened.push_back(tail::openLog(path));
          return opened;
        };
      },
      [](Napi::Env env, const std::vector<Result<tail::OpenedLog>>& opened) {
        return toArray(env, opened, [](Napi::Env env, const Result<tail::OpenedLog>& one) {
          return one ? openedToJs(env, *one) : env.Undefined();
        });
      });
  exportCall(
      exports, "lockFile",
      [](const Arguments& args) {
        return [path = args.text("path")] { return tail::lockFile(path); };
      },
      [](Napi::Env env, const tail::HeldFilePtr& file) { return toHandle(env, file); });
  exportCall(
      exports, "readLogs",
      [](const Arguments& args) {
        return [requests = readRequests(args),
                head = args.integer("headLength")]() -> Result<std::shared_ptr<tail::Reads>> {
          return std::make_shared<tail::Reads>(tail::readLogs(requests, head));
        };
      },
      readsToJs);
  exportCall(exports, "closeFiles", [](const Arguments& args) {
    return [files = readFiles(args)]() -> Status {
      for (const tail::HeldFilePtr& file : files) file->close();
      return Done{};
    };
  });
  exportCall(
      exports, "listWithInodes",
      [](const Arguments& args) {
        return [path = args.text("path")] { return tail::listWithInodes(path); };
      },
      namesToJs);
}

}  // namespace hoststate
