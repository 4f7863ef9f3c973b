#include "packages/rpm.h"

#include "binding/modules.h"
#include "binding/runtime.h"

namespace hoststate {

void exportRpm(Napi::Env, Napi::Object exports) {
  exportCall(
      exports, "loadLibrpm", [](const Arguments&) { return packages::loadLibrpm; }, toText);
  exportCall(
      exports, "queryRpm",
      [](const Arguments& args) {
        return [directory = args.text("directory"), format = args.text("format")] {
          return packages::queryRpm(directory, format);
        };
      },
      toText);
}

}  // namespace hoststate
