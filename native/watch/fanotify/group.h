#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/result.h"
#include "watch/scan/backend.h"

namespace hoststate::watch::fanotify {

// A fanotify group with one mark for each filesystem. Its events name inodes by file handle, so a
// watch is only an entry in a table of ours. Any thread may call any method.
class Group {
 public:
  static Result<std::shared_ptr<Group>> open();
  explicit Group(Fd fd) : fd_(std::make_shared<const Fd>(std::move(fd))) {}

  // Watches count down from the top, and inotify's up from 1.
  static bool owns(int watch) { return watch >= kLeastWatch; }

  // Gives a watch, or minus the errno. It may never return. Without `mayMark`, only a filesystem
  // that was marked before is taken.
  int watch(const Fd& inode, bool isDirectory, bool mayMark);
  void release(int watch);

  int fd() const { return number_; }
  void read(std::vector<Hint>& hints);
  void close();

 private:
  static constexpr int kLeastWatch = 3 << 29;

  // The filesystem's id, then the handle's type and bytes.
  using Key = std::string;
  // Who last touched each name in a directory.
  using Authors = std::unordered_map<Key, std::map<std::string, int>>;

  int add(Key key);
  void readEvent(std::string_view event, std::vector<Hint>& hints);
  void noteAuthor(const Key& directory, std::string name, int pid);

  std::mutex mutex_;
  std::shared_ptr<const Fd> fd_;
  const int number_ = fd_->get();
  std::unordered_map<Key, int> watches_;
  std::unordered_map<int, const Key*> keys_;
  int nextWatch_ = INT32_MAX;
  std::map<std::string, int> filesystems_;  // by id: 0 if marked, or why it can't be
  std::vector<Hint> pending_;
  // Of directories without a watch, since a new one is filled before a scan comes to it.
  Authors authors_, earlierAuthors_;
  size_t authorCount_ = 0;
};

}  // namespace hoststate::watch::fanotify
