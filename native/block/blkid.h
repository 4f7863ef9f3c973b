#pragma once

#include <map>
#include <string>

#include "block/loop.h"

namespace hoststate::block {

// By libblkid's names: TYPE, USAGE, UUID, LABEL, PTTYPE, PART_ENTRY_UUID and the like.
using Signature = std::map<std::string, std::string>;

// What libblkid finds on a device or in an image. Without the library it fails with ELIBACC, and
// for several signatures with EINVAL.
Result<Signature> readSignature(const Image& volume);

struct Contents {
  Signature signature;
  uint64_t sizeBytes = 0;
  bool isAmbiguous = false;
  // The rest are set only where there is no signature.
  // All that was read is zero, or all is 0xFF.
  bool isErased = false;
  // A mount, swap, another device or a program has it open exclusively.
  bool isClaimed = false;
  // It begins as encrypted data does.
  bool looksRandom = false;
  // libblkid passes over a GPT whose protective MBR is gone.
  bool hasGptHeader = false;
};

// For one who is about to format it. It also takes a signature with a bad checksum, and finds
// nothing only if the device itself, and not a cache, could be read at both ends.
// `asksClaim` opens a device without a signature exclusively for an instant, as mkfs would.
Result<Contents> readContents(const std::string& path, bool asksClaim);

// So that a thread in another root has it.
void preloadBlkid();

}  // namespace hoststate::block
