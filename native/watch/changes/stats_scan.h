#pragma once

#include "watch/scan/scan.h"
#include "watch/scan/writer_probe.h"

namespace hoststate::watch {

// A scan that gives trees of stats.
class StatsScan final : public Scan {
 public:
  // What goes with a task.
  struct Lookup {
    // For each name: a directory that need not be entered if it is still there.
    std::vector<std::optional<Stats>> covered;
    std::unique_ptr<Directory> found = std::make_unique<Directory>();
  };

  std::unique_ptr<TreeBuilder> makeBuilder() override;

  std::vector<Lookup> lookups;
  WriterProbe probe;
};

}  // namespace hoststate::watch
