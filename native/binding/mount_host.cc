#include "base/library.h"
#include "base/syscalls.h"
#include "binding/modules.h"
#include "binding/runtime.h"
#include "mount/hosts.h"
#include "mount/privilege.h"
#include "mount/utab.h"

namespace hoststate {
namespace {

void exportQuestion(Napi::Env env, Napi::Object exports, const char* name, bool (*ask)()) {
  const auto answer = [ask](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), ask());
  };
  exports.Set(name, Napi::Function::New(env, answer, name));
}

}  // namespace

void exportMountHost(Napi::Env env, Napi::Object exports) {
  exportQuestion(env, exports, "hasSysAdmin", mount::hasSysAdmin);
  exportQuestion(env, exports, "isInForeignMountNamespace", mount::isInForeignMountNamespace);
  exportQuestion(env, exports, "hasSeccompFilter", hasSeccompFilter);
  exports.Set("availabilityOf", Napi::Function::New(env, [](const Napi::CallbackInfo& info) {
                return Napi::String::New(info.Env(), availabilityOf(toBytes(info[0])));
              }));
  exportCall(exports, "findLibrary", [](const Arguments& args) {
    return [name = args.text("name")] { return Library(name.c_str()).status(); };
  });
  exportCall(
      exports, "lookUpHost",
      [](const Arguments& args) {
        return [name = args.text("name")] { return mount::lookUpHost(name); };
      },
      [](Napi::Env env, const mount::HostLookup& lookup) {
        Napi::Object object = Napi::Object::New(env);
        object.Set("addresses", toArray(env, lookup.addresses, toText));
        object.Set("reason", toText(env, lookup.reason));
        object.Set("isTemporary", lookup.isTemporary);
        return object;
      });
  exportCall(exports, "editUtab", [](const Arguments& args) {
    std::vector<mount::LineEdit> edits;
    const auto given = args.get("edits").As<Napi::Array>();
    for (uint32_t i = 0; i < given.Length(); ++i) {
      const Arguments one(given.Get(i));
      const auto line = [&one](const char* name) { return one.has(name) ? one.text(name) : ""; };
      edits.push_back({line("removed"), line("added")});
    }
    return [path = args.text("path"), edits] { return mount::editUtab(path, edits); };
  });
}

}  // namespace hoststate
