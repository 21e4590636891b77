#include "core/graphs/graph_cache.h"

#include <algorithm>

#include "core/device.h"

namespace pinring {
namespace {

// A node takes about 2 KiB on the device. Graphs that belong to one group of slots may take half of these.
constexpr std::size_t kMaxNodes = 16384;
constexpr unsigned kSightingsToBuild = 3;
constexpr std::size_t kMaxSightings = 4096;
// A group's graph is idle if at least this many bursts have gone by without it.
constexpr std::uint64_t kIdleBursts = 256;

// Building a node costs as much as two or three launches, and each graph costs four nodes more. So building has a
// budget. It starts with an allowance, and every launch earns a little back. A job whose lists seldom recur then loses
// a few percent at most.
constexpr std::size_t kNodesForGraph = 4;
constexpr double kAllowanceNodes = 4096, kEarnedByDirectLaunch = 0.015, kEarnedByReplay = 0.125;

}  // namespace

GraphCache::~GraphCache() { evictDownTo(0); }

std::optional<GraphCache::Replay> GraphCache::find(const CommandList& list, std::size_t group) {
  const Key own{list.topologyHash(), group}, shared{own.first, kNoGroup};
  auto earn = [&](double rate) { spentNodes_ = std::max(0.0, spentNodes_ - rate * list.size()); };
  auto found = graphs_.find(own);
  if (found == graphs_.end()) {
    found = graphs_.find(shared);
    bool hasShared = found != graphs_.end();
    const Key& wanted = hasShared ? own : shared;
    auto fits = [&] { return groupNodes_ + list.size() <= kMaxNodes / 2 && nodes_ + list.size() <= kMaxNodes; };
    if (hasShared && !fits()) evictIdleGroups();
    if ((!hasShared || fits()) && isWorthBuilding(wanted, list.size())) {
      // Evict only if the lookup found nothing. Otherwise `found`, which is the fallback, might be evicted.
      if (!hasShared && nodes_ + list.size() > kMaxNodes) evictDownTo(kMaxNodes / 2);
      if (auto replay = build(wanted, list)) return replay;
    }
  }
  if (found == graphs_.end() || !found->second.list.hasTopologyOf(list)) {
    earn(kEarnedByDirectLaunch);
    return std::nullopt;
  }
  earn(kEarnedByReplay);
  Graph& graph = found->second;
  graph.usedAt = ++clock_;
  changed_.clear();
  for (std::size_t i = 0; i < list.size(); i++) {
    if (graph.list.isSameAt(i, list)) continue;
    changed_.push_back(i);
    graph.list.assignAt(i, list);
  }
  return Replay{graph.handle, changed_, nullptr};
}

bool GraphCache::isWorthBuilding(const Key& key, std::size_t nodes) {
  if (sightings_.size() >= kMaxSightings) sightings_.clear();
  return ++sightings_[key.first + key.second] >= kSightingsToBuild &&
         spentNodes_ + nodes + kNodesForGraph <= kAllowanceNodes;
}

std::optional<GraphCache::Replay> GraphCache::build(const Key& key, const CommandList& list) {
  auto reservation = device_.parking.tryReserve();
  DriverLockGate::Pass pass(device_.gate);
  if (!reservation || !pass) return std::nullopt;
  spentNodes_ += list.size() + kNodesForGraph;
  std::vector<GraphNode> nodes;
  for (std::size_t i = 0; i < list.size(); i++) nodes.push_back(list.at(i));
  GraphHandle handle = nullptr;
  try {
    handle = device_.driver().createGraph(nodes);
  } catch (const Error&) {
    // Do without the graph. Direct launches give the same results, and report any error in the work itself.
    return std::nullopt;
  }
  graphs_.emplace(key, Graph{handle, list, ++clock_});
  sightings_.erase(key.first + key.second);
  nodes_ += list.size();
  if (key.second != kNoGroup) groupNodes_ += list.size();
  changed_.clear();
  return Replay{handle, changed_, std::move(reservation)};
}

void GraphCache::evictDownTo(std::size_t nodes) {
  std::vector<GraphHandle> evicted;
  auto byAge = [](auto& a, auto& b) { return a.second.usedAt < b.second.usedAt; };
  while (nodes_ > nodes) evicted.push_back(forget(std::min_element(graphs_.begin(), graphs_.end(), byAge)));
  destroy(std::move(evicted));
}

// Bursts grow as a job warms up, and the graphs of the smaller ones must not keep the room.
void GraphCache::evictIdleGroups() {
  if (clock_ < sweptAt_ + kIdleBursts) return;
  std::vector<GraphHandle> evicted;
  for (auto it = graphs_.begin(); it != graphs_.end();) {
    auto graph = it++;
    if (graph->first.second != kNoGroup && graph->second.usedAt <= sweptAt_) evicted.push_back(forget(graph));
  }
  sweptAt_ = clock_;
  destroy(std::move(evicted));
}

GraphHandle GraphCache::forget(std::map<Key, Graph>::iterator graph) {
  nodes_ -= graph->second.list.size();
  if (graph->first.second != kNoGroup) groupNodes_ -= graph->second.list.size();
  return graphs_.extract(graph).mapped().handle;
}

void GraphCache::destroy(std::vector<GraphHandle> evicted) {
  if (evicted.empty()) return;
  whenUnparked({&device_}, [&device = device_, evicted] {
    for (GraphHandle graph : evicted) device.driver().destroyGraph(graph);
  });
}

}  // namespace pinring
