#pragma once

#include <initializer_list>
#include <optional>

#include "base/result.h"

namespace hoststate {

// A shared library that a host may lack. Once loaded it stays for the life of the process, and a
// load that failed is tried again. A thread in another root gets only one that is loaded already.
class Library {
 public:
  explicit Library(const char* fileName) : Library(std::initializer_list{fileName}) {}
  // The first of these that loads. If none does, `status` tells of the first.
  explicit Library(std::initializer_list<const char*> fileNames);

  const char* fileName() const { return fileName_; }

  // Null if it is missing, which `status` then tells.
  template <typename Function>
  Function* find(const char* name) {
    return reinterpret_cast<Function*>(findSymbol(name));
  }

  // ELIBACC if the library, or a function that was asked for, is missing.
  Status status() const { return failure_ ? Status(*failure_) : Done{}; }

 private:
  void* findSymbol(const char* name);
  void fail();

  const char* fileName_;
  void* handle_ = nullptr;
  std::optional<Failure> failure_;
};

}  // namespace hoststate
