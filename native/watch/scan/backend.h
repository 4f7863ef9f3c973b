#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace hoststate::watch {

// A reason to scan a name again. Only a write or a close counts as a change in itself.
struct Hint {
  enum class Kind {
    kLost,   // hints were dropped, so anything may have changed
    kEnded,  // the watch is no more
    kCame,
    kLeft,
    kWritten,
    kClosed,  // by a writer
    kTouched,
    kMarker,  // `watch` is what was given to `mark`
  };
  Kind kind;
  int watch;
  std::string name;  // empty for the watched inode itself
  int pid = 0;       // of the process that did it, if known
};

// Where watches come from. A watch is a number of its choosing, the same for one inode.
class WatchSource {
 public:
  // The last two are only for `Scope::marksAncestors`, and give `Step::kCovered` if they work.
  // `kRuleFile` is a file of git's, which is not reported.
  enum class Interest { kDirectory, kNamesInDirectory, kFile, kRuleFile, kAncestor, kParent };

  virtual ~WatchSource() = default;

  // For a scan's threads; it may never return. Gives a watch, or minus the errno.
  virtual int watch(const Fd& inode, Interest interest) = 0;
  // A thread that has called `watch` calls this before it rests.
  virtual void rest() = 0;
  virtual void release(int watch) = 0;
};

// What tells the tracker of changes, so that the disk need not be polled.
class Backend : public WatchSource {
 public:
  // Readable when there is something to `read`.
  virtual int fd() const = 0;
  virtual std::vector<Hint> read() = 0;
  // Puts a marker after the hints of all that has happened so far. Any thread may call it.
  virtual void mark(int value) = 0;
  // If fanotify was asked for and this watch stands in for it: the errno that says why.
  virtual int whyUnmarked(int) { return 0; }
  // Ends every watch, though a scan that is stuck may keep this object alive.
  virtual void close() = 0;
};

}  // namespace hoststate::watch
