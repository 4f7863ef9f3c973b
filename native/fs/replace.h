#pragma once

#include <optional>
#include <string>

#include "fs/copy.h"
#include "fs/entry.h"

namespace hoststate::fs {

// Each call here fails with `changedMeanwhile` if the entry is not what was seen, and with
// `beingWritten` if someone is writing it. It has then changed nothing. After any other failure,
// `progress` says what has changed.

struct Replacement {
  std::string bytes;
  // What is left out is kept from the old file.
  Attributes attributes;
  // The old file. With no identity, and without `isNew`, whatever is there is replaced.
  Seen seen;
  // No file was there.
  bool isNew;
  // What the old file held. Timestamps may be too coarse to show a change.
  std::optional<std::string> expected;
  bool isSecret;
  // For a copy: a new file with no mode of its own is open to nobody whom these keep out.
  Attributes source = {};
  // The contents, in place of `bytes`. Not for `overwriteFile`.
  std::optional<SeenFile> copyOf = {};
};
// Write, fsync(2), rename(2): a reader or a crash finds the old file or the new one.
Status replaceFile(const std::string& path, const Replacement& replacement, Progress& progress);
// Writes into the old file, so a reader or a crash may find a mixture.
Status overwriteFile(const std::string& path, const Replacement& replacement, Progress& progress);

// unlink(2), or rmdir(2).
Status removeEntry(const std::string& path, bool isDirectory, const Seen& seen, Progress& progress);

// symlink(2). If `seen` has an identity, it takes the place of that link or file in one step.
Status makeSymlink(const std::string& path, const std::string& target, const Attributes& owner,
                   const Seen& seen, Progress& progress);

}  // namespace hoststate::fs
