#pragma once

#include <napi.h>

namespace hoststate {

void exportHost(Napi::Env env, Napi::Object exports);
void exportBlock(Napi::Env env, Napi::Object exports);
void exportFs(Napi::Env env, Napi::Object exports);
void exportMount(Napi::Env env, Napi::Object exports);
void exportMountTable(Napi::Env env, Napi::Object exports);
void exportMountHost(Napi::Env env, Napi::Object exports);
void exportWatch(Napi::Env env, Napi::Object exports);
void exportTail(Napi::Env env, Napi::Object exports);
void exportPipe(Napi::Env env, Napi::Object exports);
void exportSystemd(Napi::Env env, Napi::Object exports);
void exportRpm(Napi::Env env, Napi::Object exports);

}  // namespace hoststate
