#include "binding/modules.h"
#include "binding/runtime.h"
#include "mount/mountinfo.h"

namespace hoststate {

void exportMount(Napi::Env env, Napi::Object exports) {
  const auto readMountinfo = [table = std::make_shared<mount::Mountinfo>()](
                                 const Napi::CallbackInfo& info) -> Napi::Value {
    if (info[0].ToBoolean() && !table->changed()) return info.Env().Undefined();
    const Result<std::string> text = table->read();
    return text ? toText(info.Env(), *text) : toJs(info.Env(), text.failure());
  };
  exports.Set("readMountinfo", Napi::Function::New(env, readMountinfo));
}

}  // namespace hoststate
