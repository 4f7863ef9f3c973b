#pragma once

#include <fcntl.h>

#include "inotify/survey.h"

namespace hoststate::inotify {

constexpr int kDirectoryFlags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int kStatFlags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;

// Lists `top`, which is open as `directory` and watched as `wd`, then watches and lists all below.
// Past the watch limit it goes on listing, so that the error can say how many watches are needed.
void scanTree(Survey& survey, const Task& task, Node& top, Fd directory, int wd);

// `Entry::kWritten` and `kTouched`, as far as the stamps of `name` tell.
uint8_t changeFlags(const Fd& directory, const char* name, Stamp since);

}  // namespace hoststate::inotify
