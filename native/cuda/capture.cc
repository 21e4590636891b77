#include "cuda/capture.h"

#include <cstring>
#include <map>
#include <set>

#include "cuda/graph.h"

namespace pinring::cuda {
namespace {

template <class T>
T pointerAttribute(const Api& api, int which, Address address) {
  T value = 0;
  void* answer = &value;
  return api.pointerGetAttributes(1, &which, &answer, address) == 0 ? value : 0;
}

// Looks at each node of a captured graph, to learn what the graph needs in order to do the same work every time.
class NodeReader {
 public:
  using Check = std::function<void(Result, const char*)>;

  NodeReader(const Api& api, const Check& check, StreamHandle stream, Built& built)
      : api_(api), check_(check), stream_(stream), built_(built) {}

  void read(Node node) {
    enum { kKernel = 0, kCopy = 1, kFill = 2, kEmpty = 5, kAllocate = 10, kFree = 11 };
    int type = 0;
    check_(api_.graphNodeGetType(node, &type), "cuGraphNodeGetType");
    if (type == kKernel) {
      readKernel(node);
    } else if (type == kCopy) {
      readCopy(node);
    } else if (type == kFill) {
      FillParameters fill{};
      check_(api_.graphMemsetNodeGetParams(node, &fill), "cuGraphMemsetNodeGetParams");
      addresses_.insert(fill.to);
    } else if (type != kEmpty && type != kAllocate && type != kFree) {
      throw Error(code::kUnsupported, "it has a step that is no kernel, copy or fill");
    }
  }

  std::optional<std::vector<Allocation>> allocations() const {
    if (!knowsAllArguments_) return std::nullopt;
    std::map<std::uint64_t, Address> byId;
    for (Address address : addresses_) {
      if (std::uint64_t id = allocationIdAt(api_, address)) byId.emplace(id, address);
    }
    std::vector<Allocation> all;
    for (auto [id, address] : byId) all.push_back({address, id});
    return all;
  }

 private:
  // Libraries pass structs, whose types nobody tells. So any word counts if CUDA knows it as an address.
  void readArgument(const void* argument, std::size_t bytes) {
    for (std::size_t at = 0; at + sizeof(Address) <= bytes; at += sizeof(Address)) {
      Address word = 0;
      std::memcpy(&word, static_cast<const char*>(argument) + at, sizeof word);
      if (word >> 32 != 0 && word >> 48 == 0) addresses_.insert(word);
    }
  }

  void readKernel(Node node) {
    KernelParameters launch{};
    if (api_.graphKernelNodeGetParams(node, &launch) != 0) return void(knowsAllArguments_ = false);
    if (launch.eachArgument) {
      auto describe = launch.function ? api_.funcGetParamInfo : api_.kernelGetParamInfo;
      void* function = launch.function ? launch.function : launch.kernel;
      constexpr Result kPastTheLast = 1;
      Result result = describe ? 0 : -1;
      for (std::size_t i = 0, offset = 0, bytes = 0; result == 0; i++) {
        if ((result = describe(function, i, &offset, &bytes)) == 0) readArgument(launch.eachArgument[i], bytes);
      }
      knowsAllArguments_ &= result == kPastTheLast;
    } else if (launch.extra) {
      // Keys and values by turns: 1 gives all the arguments in one buffer, and 2 its size.
      void* byKey[3] = {};
      for (void** entry = launch.extra; *entry; entry += 2)
        byKey[reinterpret_cast<std::uintptr_t>(*entry) % 3] = entry[1];
      if (byKey[1] && byKey[2]) readArgument(byKey[1], *static_cast<std::size_t*>(byKey[2]));
    }
  }

  void readCopy(Node node) {
    constexpr int kMemoryType = 2;
    CopyParameters copy{};
    check_(api_.graphMemcpyNodeGetParams(node, &copy), "cuGraphMemcpyNodeGetParams");
    auto addressOf = [](const CopyParameters::Side& side) {
      return side.memoryType == CopyParameters::kHost ? side.host : side.device;
    };
    auto typeOf = [&](const CopyParameters::Side& side) -> unsigned {
      if (side.memoryType == CopyParameters::kDevice) return CopyParameters::kDevice;
      return pointerAttribute<unsigned>(api_, kMemoryType, addressOf(side));
    };
    bool isTable = typeOf(copy.from) == CopyParameters::kHost && copy.height <= 1 && copy.depth <= 1;
    if (typeOf(copy.to) != CopyParameters::kDevice || !(isTable || typeOf(copy.from) == CopyParameters::kDevice)) {
      throw Error(code::kUnsupported, "an operator copies between the host and the GPU");
    }
    addresses_.insert(addressOf(copy.to));
    if (!isTable) return void(addresses_.insert(addressOf(copy.from)));

    // Operators such as Concat copy a table in from page-locked memory, which the library may reuse after its run. So
    // the graph gets its own copy, on the device.
    Address table = 0, source = addressOf(copy.from) + copy.from.x;
    readArgument(reinterpret_cast<const void*>(source), copy.widthBytes);
    check_(api_.memAlloc(&table, copy.widthBytes), "cuMemAlloc");
    built_.tables.push_back(table);
    check_(api_.memcpyAsync(table, source, copy.widthBytes, stream_), "cuMemcpyAsync");
    copy.from = {0, 0, 0, 0, CopyParameters::kDevice, 0, table, 0, 0, copy.from.pitch, copy.from.height};
    check_(api_.graphMemcpyNodeSetParams(node, &copy), "cuGraphMemcpyNodeSetParams");
  }

  const Api& api_;
  const Check& check_;
  const StreamHandle stream_;
  Built& built_;
  std::set<Address> addresses_;
  bool knowsAllArguments_ = true;
};

}  // namespace

std::uint64_t allocationIdAt(const Api& api, Address address) {
  constexpr int kBufferId = 7;
  return pointerAttribute<std::uint64_t>(api, kBufferId, address);
}

Capture captureGraph(const Api& api, StreamHandle stream, const std::function<void()>& queue,
                     const NodeReader::Check& check) {
  constexpr int kThreadLocal = 1;
  auto destroy = [&api](Built* it) { destroyGraph(api, reinterpret_cast<GraphHandle>(it)); };
  std::unique_ptr<Built, decltype(destroy)> built(new Built, destroy);
  check(api.streamBeginCapture(stream, kThreadLocal), "cuStreamBeginCapture");
  try {
    queue();
  } catch (...) {
    api.streamEndCapture(stream, &built->graph);
    throw;
  }
  check(api.streamEndCapture(stream, &built->graph), "cuStreamEndCapture");

  std::size_t count = 0;
  check(api.graphGetNodes(built->graph, nullptr, &count), "cuGraphGetNodes");
  std::vector<Node> nodes(count);
  if (count > 0) check(api.graphGetNodes(built->graph, nodes.data(), &count), "cuGraphGetNodes");
  NodeReader reader(api, check, stream, *built);
  for (Node node : nodes) reader.read(node);
  auto allocations = reader.allocations();
  check(api.graphInstantiate(&built->executable, built->graph, 0), "cuGraphInstantiate");
  check(api.graphUpload(built->executable, stream), "cuGraphUpload");
  check(api.streamSynchronize(stream), "cuStreamSynchronize");
  return {reinterpret_cast<GraphHandle>(built.release()), std::move(allocations)};
}

}  // namespace pinring::cuda
