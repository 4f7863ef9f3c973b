#pragma once

#include <array>
#include <memory>

#include "base/pool.h"
#include "host/mount_table.h"

namespace hoststate::host {

// One mount namespace and root: the threads that work in it, and its mount table.
struct Host {
  Host(TableSettings settings, const RootPtr& root)
      : root(root), mounts(std::make_shared<MountTable>(std::move(settings), root)) {
    const auto ordinary = std::make_shared<Pool>(64, root);
    pools = {ordinary, std::make_shared<Pool>(8, root), std::make_shared<Pool>(1, root),
             root ? std::make_shared<Pool>(16) : ordinary};
  }

  // These two are null once it is closed.
  RootPtr root;
  std::shared_ptr<MountTable> mounts;
  // `POOLS` in src/binding/call.ts. Forced and lazy unmounts, and readings of the table, must get
  // through when every ordinary thread is stuck. The last stays in the process's own root.
  std::array<std::shared_ptr<Pool>, 4> pools;
  uint64_t teardownKey = 0;
};

}  // namespace hoststate::host
