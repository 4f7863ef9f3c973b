#pragma once

#include <string>
#include <vector>

#include "mount/syscalls.h"

// The mount API of Linux 5.2. Where it is missing or filtered out, these fail with ENOSYS.
namespace hoststate::mount {

// open_tree(2): a copy of the mount at `path` that is attached nowhere.
Result<Fd> cloneMount(const Target& source, bool recursive);
// mount_setattr(2), Linux 5.12, with MOUNT_ATTR_* bits.
Status setMountAttributes(const Fd& tree, uint64_t set, uint64_t clear, const std::string& path);
// move_mount(2).
Status attachMount(const Fd& tree, const Target& target);
// A new mount whose options go to the kernel one at a time, so that they may exceed a page.
Status mountByWords(const NewMount& request, const std::vector<std::string>& words,
                    unsigned attributes, const Target& target);

struct Refusal {
  int64_t index = -1;  // of the word, or -1 if all were accepted
  std::string reason;
};
// Offers options one by one to a filesystem's parser through fsconfig(2). It creates nothing.
Result<Refusal> findRefusedOption(const std::string& fstype, const std::vector<std::string>& words);

// Sets the filesystem up as a mount would, attaches it nowhere, and lets go of it. It fails as
// mount(2) on `path` would. False if it can't be tried in this way.
Result<bool> tryFilesystem(const NewMount& request, std::vector<std::string> words,
                           const std::string& path);

}  // namespace hoststate::mount
