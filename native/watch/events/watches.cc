#include "watch/events/watches.h"

#include <sys/inotify.h>

#include <utility>

namespace hoststate::watch::events {

Watches::Watch* Watches::find(int wd) {
  const auto found = watches_.find(wd);
  return found == watches_.end() ? nullptr : &found->second;
}

void Watches::bind(Node& node) { node.nextAlias = std::exchange(watches_[node.wd].nodes, &node); }

void Watches::unbind(Node& node) {
  if (node.wd < 0) return;
  Node** link = &watches_[node.wd].nodes;
  while (*link != &node) link = &(*link)->nextAlias;
  *link = node.nextAlias;
  maybeUnused_.push_back(std::exchange(node.wd, -1));
}

void Watches::anchor(int wd, std::string_view name, Root* root) {
  std::unique_ptr<Anchors>& anchors = watches_[wd].anchors;
  if (!anchors) anchors = std::make_unique<Anchors>();
  (*anchors)[std::string(name)].insert(root);
}

void Watches::unanchor(int wd, std::string_view name, Root* root) {
  // A path may pass the same name twice, so it may be gone already.
  Watch* watch = find(wd);
  if (!watch || !watch->anchors) return;
  const auto roots = watch->anchors->find(name);
  if (roots == watch->anchors->end()) return;
  roots->second.erase(root);
  if (roots->second.empty()) watch->anchors->erase(roots);
  if (!watch->anchors->empty()) return;
  watch->anchors.reset();
  maybeUnused_.push_back(wd);
}

void Watches::markMaybeUnused(const std::vector<int>& wds) {
  maybeUnused_.insert(maybeUnused_.end(), wds.begin(), wds.end());
}

bool Watches::releaseUnused() {
  bool released = false;
  for (const int wd : std::exchange(maybeUnused_, {})) {
    const Watch* watch = find(wd);
    if (watch && (watch->nodes || watch->anchors)) continue;
    released |= watches_.erase(wd) != 0;
    inotify_rm_watch(fd_, wd);
  }
  return released;
}

void Watches::releaseAll() {
  for (const auto& watch : watches_) maybeUnused_.push_back(watch.first);
  watches_.clear();
  releaseUnused();
}

}  // namespace hoststate::watch::events
