#include "binding/modules.h"

namespace hoststate {

void exportFs(Napi::Env, Napi::Object) {}

}  // namespace hoststate
