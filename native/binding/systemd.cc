#include "binding/modules.h"

namespace hoststate {

void exportSystemd(Napi::Env, Napi::Object) {}

}  // namespace hoststate
