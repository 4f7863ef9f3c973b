#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/walk.h"

namespace hoststate::fs {

// A read lease on a regular file: nobody has it open for writing, and whoever tries to open it so
// waits until the lease ends. It must end on the thread that took it, which is one of the pool's.
class ReadLease {
 public:
  // `file` must outlive it.
  ReadLease(const Opened& file, const std::string& path);
  ~ReadLease() { release(); }

  // The file, open for reading.
  const Result<Fd>& readable() const { return readable_; }
  // Whether the kernel refused the lease because of a writer.
  bool foundWriter() const { return state_ == State::kRefused; }
  // Fails with `beingWritten` if someone is writing. Where there are no leases, that is someone who
  // wrote a moment ago, or who wrote lately and shows in /proc with the file still open.
  Status requireNoWriter() const;
  // Whether no writer has come, and the size, time, mode and owner are still those of `file`.
  bool isUndisturbed() const;
  // Lets writers in again. The file stays open.
  void unlock();
  void release();

 private:
  enum class State { kHeld, kUnlocked, kRefused, kUnavailable };

  const Opened& file_;
  const std::string& path_;
  Result<Fd> readable_;
  State state_ = State::kUnavailable;
};

// Takes a read lease and gives it up again, on a thread that blocks signals. Nothing where there
// are no leases.
std::optional<bool> hasWriter(const Fd& readable);

// Whether a write now might leave the file's times as they are, since a clock moves in ticks.
bool wasJustChanged(const struct stat& file);

// Finds a writer among many files. Those that have no leases share one search of /proc.
class WriterSearch {
 public:
  // The files must lie on the filesystem of `top`.
  explicit WriterSearch(const Fd& top);
  // Each fails with `beingWritten`. Several threads may add at once.
  Status add(const Fd& directory, const char* name, const std::string& path);
  Status finish() const;

  struct File {
    struct stat status;
    std::string path;
  };
  using FilesByName = std::unordered_multimap<std::string, File>;

 private:
  bool hasLeases_;
  std::mutex mutex_;
  FilesByName recent_;
};

// src/fs/writers.ts knows it by the errno and the syscall.
inline Failure beingWritten(const std::string& path) {
  return Failure{EBUSY, "fcntl", path, "someone is writing it"};
}

struct Writer {
  int pid;
  std::string command;
  std::string path;
};
// The processes that we can see with the file open for writing, under its own name.
Result<std::vector<Writer>> findWriters(const std::string& path);

}  // namespace hoststate::fs
