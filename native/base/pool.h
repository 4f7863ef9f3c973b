#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/result.h"
#include "base/root.h"

namespace hoststate {

// Runs calls that may never return, on a capped number of abandonable threads.
// Jobs of one lane run one at a time, so all calls on a dead mount share one stuck thread.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  struct Job {
    uint64_t id;
    std::string lane;  // empty: waits for no other job
    std::function<void()> run;
    // Called in its place if the thread could not enter the pool's root.
    std::function<void(const Failure&)> refuse = [](const Failure&) {};
  };

  // Without `root`, a thread stays where the one that submitted its first job is.
  explicit Pool(size_t maxThreads, RootPtr root = nullptr)
      : maxThreads_(maxThreads), root_(std::move(root)) {}

  // Fails only when there is no thread and none can be started.
  Status submit(Job job);
  // The same, but the job may wait for `wake`, which then costs one hand-off for a whole batch.
  Status enqueue(Job job);
  void wake();
  // Drops a job that has not started, and returns whether it did. One that runs sees `isCancelled`.
  bool cancel(uint64_t id, const std::string& lane);
  // Cancels every job, and lets the idle threads go.
  void close();

 private:
  Status ensureThread();
  void unlockAndWake(std::unique_lock<std::mutex>& lock);
  bool awaitJob(std::unique_lock<std::mutex>& lock);
  void work(const RootPtr& root);
  void advanceLane(const std::string& lane);

  const size_t maxThreads_;
  std::mutex mutex_;
  RootPtr root_;
  std::condition_variable wakeup_;
  std::deque<Job> ready_;
  // A lane is listed while one of its jobs is ready or running; the rest wait here.
  std::unordered_map<std::string, std::deque<Job>> lanes_;
  // The flags of the running jobs, by id.
  std::unordered_map<uint64_t, std::atomic<bool>*> running_;
  size_t threads_ = 0, sleeping_ = 0;
  bool isWaking_ = false;
  bool closed_ = false;
};

// Whether nobody waits for the job on this thread any more. Long work asks, and so does a change
// just before it takes effect.
bool isCancelled();
// The flag behind that, for threads that help with the job and end before it.
const std::atomic<bool>& cancellationFlag();

}  // namespace hoststate
