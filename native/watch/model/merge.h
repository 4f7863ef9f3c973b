#pragma once

#include <deque>
#include <map>

#include "watch/model/tree.h"

namespace hoststate::watch {

// Brings the tree that the consumer knows up to what scans found, and lists the steps. A step is
// taken on the tree as it is listed, so the list is right when replayed in order. One use each.
//
// An inode that left one place and came to another has moved. Removals come last, since anything
// in a tree that goes may still turn up elsewhere.
class Merge {
 public:
  // Of a new or changed file. One that is unsettled is reported now, and again once it has settled.
  enum class Readiness { kSettled, kUnsettled, kHeldBack };

  // What the owner of the tree decides, and must hear of.
  class Owner {
   public:
    // Whether a new name is part of the tree as it was at the start, and so no change.
    virtual bool isBaseline(Directory& directory, const Entry& found) = 0;
    // Adds what it knows of writes to the flags of a regular file that was found.
    virtual void annotate(Directory& directory, Entry& found) = 0;
    virtual Readiness readinessOf(Directory& directory, const Entry& found) = 0;
    // Nothing is mounted on this entry any more. Whether to keep it as it is, with all below it.
    virtual bool keepsUnmounted(Directory& directory, const Entry& known, bool isParentGone) = 0;
    // The process that last changed this name, or 0.
    virtual int pidOf(const Directory& directory, const std::string& name) = 0;
    // Whether a root lies below this path. It is reported by itself, and does not move with it.
    virtual bool hasRootBelow(std::string_view path) = 0;
    // `found` is a scan of `known`. The two are one where the scan was taken over whole.
    virtual void noteScanned(Directory& known, Directory& found) = 0;
    // The entry at this place is about to be listed as moved.
    virtual void noteMoving(const Place& place) = 0;
    // Whether it, or a directory above it, has just moved. What is ignored there has left the tree.
    virtual bool hasJustMoved(const Directory& directory) = 0;
    virtual void noteDropped(Directory& directory) = 0;

   protected:
    ~Owner() = default;
  };

  Merge(Owner& owner, uint32_t batch, bool findsMoves, std::vector<Change>& changes)
      : owner_(owner), batch_(batch), findsMoves_(findsMoves), changes_(changes) {}

  // `found` has what is at `names` in `known`. All of them must outlive the merge.
  void add(Directory& known, Directory& found, const std::vector<std::string>& names);
  void finish();

  // Files that changed and have, or had, other names, with whether a hint told of a write.
  using LinkedInodes = std::unordered_map<uint64_t, bool>;
  const LinkedInodes& linkedInodes() const { return linkedInodes_; }

 private:
  struct Arrival {
    Directory* directory;
    Entry* found;
  };
  struct Departure {
    Place place;
    bool isSilent;
  };
  using Pairs = std::vector<std::pair<Directory*, Directory*>>;

  void compareBelow(Pairs pairs);
  bool compare(Directory& known, Entry& found, size_t position, Pairs& deeper);
  void noteMissing(Directory& known, Directory& found, std::vector<std::string> names);
  void suspend(Entry& entry);
  void findMoves();
  void drain();
  void arrive(const Arrival& arrival);
  bool move(const Arrival& arrival);
  void update(Directory& directory, Entry& known, const Entry& found, bool hasMoved);
  void listUpdate(Change::Type type, Directory& directory, Entry& entry, Readiness readiness);
  void remove(Directory& directory, Entry& entry, bool isSilent);
  void wake(uint64_t inode);
  void list(Change::Type type, const Directory& directory, Entry& entry, std::string from = {});

  Owner& owner_;
  const uint32_t batch_;
  const bool findsMoves_;
  std::vector<Change>& changes_;

  std::deque<Arrival> arrivals_;
  std::vector<Departure> departures_;
  std::vector<Place> replaced_;
  std::unordered_map<uint64_t, Place> sources_;  // by inode: what is no longer where it was
  // Arrivals at a name whose inode has yet to move away, as in the rotation of logs.
  std::multimap<uint64_t, Arrival> waiting_;
  std::vector<Entry> dropped_;
  LinkedInodes linkedInodes_;
  const Directory* cachedDirectory_ = nullptr;
  std::string cachedPath_;
};

}  // namespace hoststate::watch
