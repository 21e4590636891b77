#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "core/graphs/command_list.h"
#include "core/memops/parking.h"

namespace pinring {

class Device;

// One consumer's graphs. A graph is a sequence of launches that the driver prepares once, and then starts with one
// call. It can run every list of its topology, because changing a node's arguments costs only about an eighth of a
// launch. A group of slots that keeps coming as one burst gets a graph of its own, whose arguments then need no change.
//
// The mutex of the consumer's stream guards the cache.
class GraphCache {
 public:
  // Tells the caller how to run a list as a graph.
  struct Replay {
    GraphHandle graph;
    // The nodes whose arguments differ from what the graph last ran. Valid until the next find().
    const std::vector<std::size_t>& changed;
    // Set for a new graph. Its first launch may wait for the whole device, so no stream may park until then.
    Parking::Reservation reservation;
  };
  static constexpr std::size_t kNoGroup = SIZE_MAX;

  explicit GraphCache(Device& device) : device_(device) {}
  ~GraphCache();
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;

  // Returns nothing if the caller should launch the commands one by one. Otherwise the caller must update the changed
  // nodes and launch the graph, because the cache now assumes that it has.
  std::optional<Replay> find(const CommandList&, std::size_t group);

 private:
  struct Graph {
    GraphHandle handle;
    CommandList list;
    std::uint64_t usedAt;
  };
  using Key = std::pair<std::uint64_t, std::size_t>;  // a topology and a group

  bool isWorthBuilding(const Key&, std::size_t nodes);
  std::optional<Replay> build(const Key&, const CommandList&);
  void evictDownTo(std::size_t nodes);
  void evictIdleGroups();
  GraphHandle forget(std::map<Key, Graph>::iterator);
  void destroy(std::vector<GraphHandle>);

  Device& device_;
  std::map<Key, Graph> graphs_;
  std::unordered_map<std::uint64_t, unsigned> sightings_;
  std::vector<std::size_t> changed_;
  std::size_t nodes_ = 0, groupNodes_ = 0;
  std::uint64_t clock_ = 0, sweptAt_ = 0;
  double spentNodes_ = 0;  // what building has cost, less what launching has earned since
};

}  // namespace pinring
