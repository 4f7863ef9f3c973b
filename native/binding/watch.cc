#include "binding/modules.h"

namespace hoststate {

void exportWatch(Napi::Env, Napi::Object) {}

}  // namespace hoststate
