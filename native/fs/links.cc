#include "fs/links.h"

#include "fs/walk.h"

namespace hoststate::fs {

std::vector<WalkEnd> findWalkEnds(const std::vector<std::string>& paths) {
  std::vector<WalkEnd> ends;
  for (size_t index = 0; index < paths.size(); ++index) {
    const Result<Fd> fd = openPath(paths[index]);
    if (!fd) ends.push_back({index, fd.failure()});
  }
  return ends;
}

}  // namespace hoststate::fs
