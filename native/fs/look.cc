#include "fs/look.h"

#include <fcntl.h>

#include "fs/draft.h"

namespace hoststate::fs {
namespace {

std::optional<bool> holds(const Fd& file, const std::string& contents) {
  // It does not wait for another's lease: a proper read will.
  const Result<Fd> readable = reopen(file, O_RDONLY | O_NONBLOCK, {});
  std::string found(contents.size(), '\0');
  if (!readable ||
      read(readable->get(), found.data(), found.size()) != static_cast<ssize_t>(found.size())) {
    return std::nullopt;
  }
  return found == contents;
}

}  // namespace

Result<Look> lookAt(const std::string& path, const LookRequest& request) {
  Look look;
  const Result<Fd> fd = openPath(path, request.noFollow);
  Result<Inspection> found = inspect(fd, path, request.askFilesystem);
  if (found) {
    const struct stat& status = found->status;
    const std::optional<std::string>& contents = request.contents;
    if (contents && S_ISREG(status.st_mode) && status.st_size > 0 &&
        static_cast<uint64_t>(status.st_size) == contents->size()) {
      look.holds = holds(*fd, *contents);
    }
    look.found = std::move(*found);
  } else if (request.mayBeMissing && found.failure().code == ENOENT) {
    look.missing = found.failure().path;
  } else {
    return found.failure();
  }
  look.hasLeftover =
      request.askLeftover && (look.found || look.missing == path) && hasLeftover(path);
  return look;
}

}  // namespace hoststate::fs
