#include "watch/scan/scan_pool.h"

#include <algorithm>

namespace hoststate::watch {
namespace {

constexpr int kMostAbandoned = 16;
constexpr int kMostOrphansPerMount = 8;

// Scans that are still stuck after their watcher has closed, each with the identity of its mount.
// They outlive any JS environment, so the process has one list.
struct Orphans {
  std::mutex mutex;
  std::vector<std::pair<std::weak_ptr<Scan>, std::string>> scans;
};

// Never destroyed, since our threads may run on while the process exits.
Orphans& orphans() {
  static Orphans* const all = new Orphans;
  return *all;
}

void eraseFinished(std::vector<std::pair<std::weak_ptr<Scan>, std::string>>& scans) {
  const auto isOver = [](const auto& listed) {
    const std::shared_ptr<Scan> scan = listed.first.lock();
    return !scan || scan->isOver;
  };
  scans.erase(std::remove_if(scans.begin(), scans.end(), isOver), scans.end());
}

}  // namespace

bool ScanPool::start(const std::shared_ptr<Scan>& scan) {
  scan->mounts = mounts_.index();
  scan->linkOwners = linkOwners_;
  scan->ask = [channel = channel_](std::vector<std::string> paths) {
    return channel->ask(std::move(paths));
  };
  const auto run = [scan, channel = channel_] {
    scan->run();
    channel->wake();
  };
  if (!pool_->submit({0, {}, run})) return false;
  eraseFinished(scans_);
  scans_.emplace_back(scan, mounts_.identityAt(scan->lane));
  return true;
}

bool ScanPool::isFull() {
  eraseFinished(scans_);
  return std::count_if(scans_.begin(), scans_.end(), [](const auto& listed) {
           const std::shared_ptr<Scan> scan = listed.first.lock();
           return scan && scan->isAbandoned;
         }) >= kMostAbandoned;
}

bool ScanPool::isDead(const std::string& lane) const {
  if (lane.empty()) return false;
  const std::string identity = mounts_.identityAt(lane);
  std::lock_guard lock(orphans().mutex);
  auto& scans = orphans().scans;
  eraseFinished(scans);
  return std::count_if(scans.begin(), scans.end(), [&](const auto& orphan) {
           return orphan.second == identity;
         }) >= kMostOrphansPerMount;
}

bool ScanPool::close() {
  pool_->close();
  std::vector<std::shared_ptr<Scan>> busy;
  for (const auto& listed : scans_) {
    const std::shared_ptr<Scan> scan = listed.first.lock();
    if (scan && !scan->isAbandoned.exchange(true)) busy.push_back(scan);
  }
  // One that is merely busy ends soon, and then holds no mount open.
  const Time until = Clock::now() + kStallTime;
  for (const std::shared_ptr<Scan>& scan : busy) {
    while (!scan->isOver && Clock::now() < until) usleep(1000);
  }
  eraseFinished(scans_);
  std::lock_guard lock(orphans().mutex);
  for (const auto& listed : scans_) {
    if (!listed.second.empty()) orphans().scans.push_back(listed);
  }
  return !scans_.empty();
}

}  // namespace hoststate::watch
