#pragma once

#include <napi.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hoststate {

// A JS string or Uint8Array as bytes, and back; see base/byte_string.h.
std::string toBytes(Napi::Value value);
// Not a Napi::String, which Object::Set and Array::Set would copy through UTF-8.
Napi::Value toText(Napi::Env env, std::string_view bytes);

// `NativeFailure` in src/binding/failure.ts.
Napi::Value toJs(Napi::Env env, const Failure& failure);

// Reads the named arguments of a call. JS has validated them; a wrong type still only throws.
class Arguments {
 public:
  explicit Arguments(Napi::Value object) : object_(object.As<Napi::Object>()) {}

  bool has(const char* name) const { return !object_.Get(name).IsUndefined(); }
  bool flag(const char* name) const { return object_.Get(name).ToBoolean(); }
  int64_t integer(const char* name) const { return object_.Get(name).As<Napi::Number>(); }
  int64_t integer(const char* name, int64_t absent) const {
    const Napi::Value value = object_.Get(name);
    return value.IsUndefined() ? absent : value.As<Napi::Number>().Int64Value();
  }
  std::string bytes(const char* name) const { return toBytes(object_.Get(name)); }
  // Bytes for a C string: a NUL would silently cut it short, so it throws.
  std::string text(const char* name) const;
  std::vector<std::string> texts(const char* name) const;
  Napi::Value get(const char* name) const { return object_.Get(name); }

 private:
  Napi::Object object_;
};

template <typename T, typename Convert>
Napi::Array toArray(Napi::Env env, const std::vector<T>& items, Convert convert) {
  Napi::Array array = Napi::Array::New(env, items.size());
  for (uint32_t i = 0; i < items.size(); ++i) array.Set(i, convert(env, items[i]));
  return array;
}

// An opaque JS value that shares in `value` until it is collected.
template <typename T>
Napi::Value toHandle(Napi::Env env, const std::shared_ptr<T>& value) {
  // Owned here until JS has it: in a Worker that is ending, making the handle throws.
  auto share = std::make_unique<std::shared_ptr<T>>(value);
  const Napi::Value handle = Napi::External<std::shared_ptr<T>>::New(
      env, share.get(), [](Napi::Env, std::shared_ptr<T>* held) { delete held; });
  share.release();
  return handle;
}

template <typename T>
std::shared_ptr<T>& fromHandle(Napi::Value handle) {
  return *handle.As<Napi::External<std::shared_ptr<T>>>().Data();
}

}  // namespace hoststate
