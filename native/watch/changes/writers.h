#pragma once

#include <map>
#include <unordered_set>

#include "watch/scan/writer_probe.h"

namespace hoststate::watch {

// What is known of writes apart from stats: what hints said, and which inodes may have a writer.
class Writers {
 public:
  // A write or a close. `isChange` is false if the consumer has yet to read the file anyway.
  void noteHint(const Place& place, bool isOpen, bool isChange);
  // The name may stand for another inode now, and later hints for that one.
  void noteReplaced(const Place& place);
  // Call after a scan of the place.
  void forget(const Place& place);
  void forget(Directory* directory);

  // Adds what is known to the flags of a file that a scan found.
  void annotate(Directory& directory, Entry& found);
  // For when the end of a write may have gone unheard: each file at or below `entry` that may have
  // had a writer counts as written.
  void distrust(Entry& entry);
  // Tells a scan what to check. `top` is the known tree.
  void prepare(WriterProbe& probe, Directory& top);

 private:
  struct Hinted {
    bool isWritten = false;
    bool isOpen = false;
  };

  std::map<Place, Hinted> hints_;
  std::map<Place, bool> replaced_;
  std::unordered_set<uint64_t> open_;
  size_t openAfterPruning_ = 0;
};

}  // namespace hoststate::watch
