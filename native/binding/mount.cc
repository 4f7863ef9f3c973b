#include "binding/modules.h"

namespace hoststate {

void exportMount(Napi::Env, Napi::Object) {}

}  // namespace hoststate
