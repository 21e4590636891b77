// CUDA graphs, built node by node: another thread's device-wide wait would break a stream capture.
// The device's context must be current.
#pragma once

#include <memory>

#include "cuda/api.h"

namespace pinring::cuda {

// What a GraphHandle points to. An executable graph names its nodes by those of the graph that it was made from, so
// both stay.
struct Built {
  Graph graph = nullptr;
  GraphExec executable = nullptr;
  std::vector<Node> nodes;
  std::vector<Address> tables;  // device memory that the graph owns
};

void destroyGraph(const Api&, GraphHandle);

// Every node is a kernel. A small copy or fill runs as one of ours, which reads and writes page-locked host memory in
// place. That spares the hand-overs to the copy engines and back, and lets any node's addresses be changed cheaply.
class Graphs {
 public:
  // Loads that kernel, which stalls.
  explicit Graphs(const Api&);

  // False if the driver could not load the kernel, as where a container lacks its PTX compiler.
  bool takeMoves() const { return move_.native != nullptr; }

  Result create(GraphHandle&, const std::vector<GraphNode>&) const;
  Result update(GraphHandle, std::size_t index, const GraphWork&) const;
  Result launch(GraphHandle, StreamHandle) const;

 private:
  template <class F>
  Result withParameters(const GraphWork&, F&& use) const;

  const Api& api_;
  LoadedFunction move_;
};

}  // namespace pinring::cuda
