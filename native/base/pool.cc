#include "base/pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/thread.h"

namespace hoststate {
namespace {

constexpr auto kIdleLifetime = std::chrono::seconds(5);

thread_local std::atomic<bool> cancelled;

bool removeJob(std::deque<Pool::Job>& jobs, uint64_t id) {
  const auto found =
      std::find_if(jobs.begin(), jobs.end(), [id](const Pool::Job& job) { return job.id == id; });
  if (found == jobs.end()) return false;
  jobs.erase(found);
  return true;
}

}  // namespace

bool isCancelled() { return cancelled; }

const std::atomic<bool>& cancellationFlag() { return cancelled; }

Status Pool::submit(Job job) {
  Status queued = enqueue(std::move(job));
  wake();
  return queued;
}

Status Pool::enqueue(Job job) {
  std::lock_guard lock(mutex_);
  if (closed_) return Failure{ECANCELED, "pthread_create"};
  if (!job.lane.empty()) {
    const auto [lane, isNew] = lanes_.try_emplace(job.lane);
    if (!isNew) {
      lane->second.push_back(std::move(job));
      return Done{};
    }
  }
  ready_.push_back(std::move(job));
  if (Status started = ensureThread(); !started && threads_ == 0) {
    lanes_.erase(ready_.back().lane);
    ready_.pop_back();
    return started;
  }
  return Done{};
}

void Pool::wake() {
  std::unique_lock lock(mutex_);
  unlockAndWake(lock);
}

// One thread is woken at a time, and it wakes the next before it starts a job that may hang. So
// quick jobs are done by few threads, and no ready job waits for a running one.
void Pool::unlockAndWake(std::unique_lock<std::mutex>& lock) {
  const bool wakes = !ready_.empty() && sleeping_ > 0 && !std::exchange(isWaking_, true);
  lock.unlock();
  if (wakes) wakeup_.notify_one();
}

// False once the thread has been idle for too long, or the pool is closed.
bool Pool::awaitJob(std::unique_lock<std::mutex>& lock) {
  for (bool isOverdue = false; !closed_ && ready_.empty() && !isOverdue;) {
    ++sleeping_;
    isOverdue = wakeup_.wait_for(lock, kIdleLifetime) == std::cv_status::timeout;
    --sleeping_;
    isWaking_ = false;
  }
  return !closed_ && !ready_.empty();
}

bool Pool::cancel(uint64_t id, const std::string& lane) {
  std::lock_guard lock(mutex_);
  if (const auto running = running_.find(id); running != running_.end()) {
    *running->second = true;
    return false;
  }
  if (const auto waiting = lanes_.find(lane); waiting != lanes_.end()) {
    if (removeJob(waiting->second, id)) return true;
  }
  if (!removeJob(ready_, id)) return false;
  advanceLane(lane);
  return true;
}

void Pool::close() {
  std::lock_guard lock(mutex_);
  closed_ = true;
  root_.reset();
  ready_.clear();
  lanes_.clear();
  for (const auto& [id, flag] : running_) *flag = true;
  wakeup_.notify_all();
}

// Any running job may be stuck, so each ready job gets a thread of its own, up to the cap.
Status Pool::ensureThread() {
  if (threads_ - running_.size() >= ready_.size() || threads_ == maxThreads_) return Done{};
  Status started = startAbandonableThread(
      "hoststate-call", [self = shared_from_this(), root = root_] { self->work(root); });
  if (started) ++threads_;
  return started;
}

void Pool::work(const RootPtr& root) {
  Status entered = enterRoot(root);
  std::unique_lock lock(mutex_);
  while (awaitJob(lock)) {
    Job job = std::move(ready_.front());
    ready_.pop_front();
    cancelled = false;
    running_.emplace(job.id, &cancelled);
    unlockAndWake(lock);
    if (!entered) entered = enterRoot(root);
    entered ? job.run() : job.refuse(entered.failure());
    job.run = nullptr;
    job.refuse = nullptr;
    lock.lock();
    running_.erase(job.id);
    advanceLane(job.lane);
  }
  --threads_;
}

void Pool::advanceLane(const std::string& lane) {
  const auto found = lanes_.find(lane);
  if (found == lanes_.end()) return;
  if (found->second.empty()) {
    lanes_.erase(found);
    return;
  }
  ready_.push_back(std::move(found->second.front()));
  found->second.pop_front();
}

}  // namespace hoststate
