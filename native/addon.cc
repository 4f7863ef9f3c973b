#include "binding/modules.h"
#include "binding/runtime.h"

static Napi::Object registerAddon(Napi::Env env, Napi::Object exports) {
  hoststate::Runtime::install(env, exports);
  hoststate::exportHost(env, exports);
  hoststate::exportBlock(env, exports);
  hoststate::exportFs(env, exports);
  hoststate::exportMount(env, exports);
  hoststate::exportMountTable(env, exports);
  hoststate::exportMountHost(env, exports);
  hoststate::exportWatch(env, exports);
  hoststate::exportTail(env, exports);
  hoststate::exportPipe(env, exports);
  hoststate::exportSystemd(env, exports);
  hoststate::exportRpm(env, exports);
  return exports;
}

NODE_API_MODULE(hoststate, registerAddon)
