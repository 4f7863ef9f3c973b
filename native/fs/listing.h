#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace hoststate::fs {

// The names in a directory, without "." and "..".
class Listing {
 public:
  static Result<Listing> open(int directory, const char* name, const std::string& path) {
    Fd fd(openat(directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    DIR* stream = fd ? fdopendir(fd.get()) : nullptr;
    if (stream == nullptr) return lastFailure("opendir", path);
    fd.release();
    return Listing(stream);
  }

  int fd() const { return dirfd(stream_.get()); }

  // Null at the end; errno is then 0, unless reading failed.
  const char* next() {
    errno = 0;
    while (const dirent* entry = readdir(stream_.get())) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") return entry->d_name;
    }
    return nullptr;
  }

 private:
  struct Close {
    void operator()(DIR* stream) const { closedir(stream); }
  };
  explicit Listing(DIR* stream) : stream_(stream) {}
  std::unique_ptr<DIR, Close> stream_;
};

}  // namespace hoststate::fs
