#include "watch/changes/output.h"

#include <algorithm>

namespace hoststate::watch {
namespace {

using Use = ChangeSettings::SnapshotUse;

// As many as JS unpacks in a few milliseconds.
constexpr size_t kChangesPerChunk = 4096;
constexpr auto kLongestClose = std::chrono::seconds(2);

double toMs(Stamp stamp) {
  return static_cast<double>(stamp / kSecond) * 1e3 + static_cast<double>(stamp % kSecond) / 1e6;
}

std::shared_ptr<std::vector<ChangeChunk>> pack(const std::vector<Change>& changes) {
  auto chunks = std::make_shared<std::vector<ChangeChunk>>();
  size_t count = 0;
  for (const Change& change : changes) {
    if (change.isSilent()) continue;
    if (count++ % kChangesPerChunk == 0) chunks->emplace_back();
    ChangeChunk& chunk = chunks->back();
    const Stats& stats = change.stats;
    chunk.numbers.insert(
        chunk.numbers.end(),
        {double(static_cast<int>(change.type)), double(stats.mode), double(stats.size),
         double(stats.inode), double(stats.uid), double(stats.gid), toMs(stats.mtime),
         toMs(stats.ctime), toMs(stats.birth), double(change.pid), double(change.isSettled)});
    (chunk.paths += change.path) += '\0';
    if (change.type == Change::Type::kMoved) (chunk.paths += change.from) += '\0';
  }
  return chunks;
}

}  // namespace

struct Output::Shared {
  Shared(const ChangeSettings& settings, std::shared_ptr<Channel> channel)
      : channel(std::move(channel)), file(settings.scope.snapshot, settings.trustedLinkOwners) {}

  void publish(Notice notice) {
    Batch batch;
    batch.notices.push_back(std::move(notice));
    channel->publish(std::move(batch));
  }

  void reply(uint64_t request, const Status& status) {
    publish(
        {Notice::Kind::kSnapshot, request, status ? std::optional<Failure>() : status.failure()});
  }

  // Once, until a write works again.
  void report(const Status& status) {
    if (!std::exchange(isFailing, !status) && !status) reply(0, status);
  }

  const std::shared_ptr<Channel> channel;
  SnapshotFile file;
  bool isFailing = false;

  std::mutex mutex;
  std::condition_variable changed;
  std::optional<Result<Snapshot>> loaded;
  bool isClosed = false;
};

Output::Output(const ChangeSettings& settings, std::shared_ptr<Channel> channel)
    : settings_(settings), shared_(std::make_shared<Shared>(settings, std::move(channel))) {}

void Output::inTurn(std::function<void(Shared&)> work) {
  if (settings_.snapshotUse == Use::kNone) return work(*shared_);
  const std::function<void()> run = [shared = shared_, work = std::move(work)] { work(*shared); };
  // It fails only when the pool has no thread, and so nothing that should come first.
  if (!pool_->submit({0, "snapshot", run})) run();
}

void Output::load(RootMounts roots) {
  inTurn([use = settings_.snapshotUse, roots = std::move(roots)](Shared& shared) {
    const Status opened = shared.file.open(use != Use::kCompare);
    Result<Snapshot> snapshot = !opened              ? opened.failure()
                                : use == Use::kWrite ? Snapshot()
                                                     : shared.file.load(roots);
    {
      std::lock_guard lock(shared.mutex);
      shared.loaded.emplace(std::move(snapshot));
    }
    shared.channel->wake();
  });
}

std::optional<Result<Snapshot>> Output::takeLoaded() {
  std::lock_guard lock(shared_->mutex);
  std::optional<Result<Snapshot>> loaded = std::move(shared_->loaded);
  shared_->loaded.reset();
  return loaded;
}

void Output::send(Notice notice) {
  inTurn([notice = std::move(notice)](Shared& shared) { shared.publish(notice); });
}

void Output::send(uint32_t batch, std::vector<Change> changes) {
  const auto held = std::make_shared<std::vector<Change>>(std::move(changes));
  inTurn([batch, held, isKept = settings_.snapshotUse == Use::kKeep](Shared& shared) {
    if (isKept) {
      shared.file.append(encodeChanges(*held), batch);
      shared.report(shared.file.flush());
    }
    const auto chunks = pack(*held);
    if (!chunks->empty()) shared.publish({Notice::Kind::kChanges, batch, {}, 0, {}, chunks});
  });
}

void Output::noteMounts(const RootMounts& roots, uint32_t batch) {
  if (settings_.snapshotUse != Use::kKeep) return;
  inTurn(
      [batch, record = encodeMounts(roots)](Shared& shared) { shared.file.append(record, batch); });
}

void Output::begin(uint64_t request, std::optional<std::string> wholeFile) {
  inTurn([request, wholeFile = std::move(wholeFile)](Shared& shared) mutable {
    if (wholeFile) shared.file.replaceWith(std::move(*wholeFile));
    const Status flushed = shared.file.flush();
    if (wholeFile) shared.file.close();
    shared.reply(request, flushed);
  });
}

void Output::commit(uint64_t request, uint32_t batch) {
  inTurn([request, batch](Shared& shared) {
    const Status committed = shared.file.commit(batch);
    shared.reply(request, committed);
    if (committed) shared.report(shared.file.compactIfDue());
  });
}

void Output::close() {
  inTurn([](Shared& shared) {
    shared.file.close();
    std::lock_guard lock(shared.mutex);
    shared.isClosed = true;
    shared.changed.notify_all();
  });
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait_for(lock, kLongestClose, [this] { return shared_->isClosed; });
  pool_->close();
}

}  // namespace hoststate::watch
