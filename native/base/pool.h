#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/result.h"

namespace hoststate {

// Runs calls that may never return, on a capped number of abandonable threads.
// Jobs of one lane run one at a time, so all calls on a dead mount share one stuck thread.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  struct Job {
    uint64_t id;
    std::string lane;  // empty: waits for no other job
    std::function<void()> run;
  };

  explicit Pool(size_t maxThreads) : maxThreads_(maxThreads) {}

  // Fails only when there is no thread and none can be started.
  Status submit(Job job);
  // Drops a job that has not started. Returns whether it did.
  bool cancel(uint64_t id, const std::string& lane);
  // Drops every job that has not started, and lets the idle threads go.
  void close();

 private:
  Status ensureThread();
  void work();
  void advanceLane(const std::string& lane);

  const size_t maxThreads_;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::deque<Job> ready_;
  // A lane is listed while one of its jobs is ready or running; the rest wait here.
  std::unordered_map<std::string, std::deque<Job>> lanes_;
  size_t threads_ = 0;
  size_t busyThreads_ = 0;
  bool closed_ = false;
};

}  // namespace hoststate
