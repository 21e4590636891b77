// A model's run of one shape, as a graph.
//
// A graph is a list of kernels with the addresses of their code and data. It stays right only while all of that stays
// as it was. This is how each part is kept:
//
//   The inputs                 They lie in buffers that the replay holds.
//   Weights, working memory    The replay holds the session, whose arena never shrinks. The model's runs take turns.
//   Tables from the host       The graph has its own copies (cuda/capture.cc).
//   Attention plans            They belong to the session's own thread.
//   Other memory of a library  A run of another shape may free it, as when Gemm needs a longer row of ones. The replay
//                              knows each allocation that it points into, and isIntact() looks for them.
//   Convolution plans          A run of another shape unloads their code, which nothing shows. So the session of such a
//                              replay runs nothing else. The same goes where the driver cannot tell the allocations.
//
// What the host did during the capture is not in the graph at all. To find that out, a graph is captured with other
// values in its inputs than it is then checked with.
#pragma once

#include "models/session.h"

namespace pinring::onnx {

class Replay {
 public:
  // The session must just have run these inputs, which lie in `buffers`, and given `outputs`. Throws unless the graph
  // gives what a plain run does. Both stall, and the destructor must wait until the launches have finished.
  Replay(std::shared_ptr<Session>, Tensors inputs, Buffers buffers, const Wanted&, Tensors outputs);
  ~Replay();
  Replay(const Replay&) = delete;

  void launch(StreamHandle stream) const { session->device.driver().launchGraph(capture_.graph, stream); }
  // Blocks until the stream is idle.
  std::vector<Contents> readOutputs(StreamHandle) const;
  bool knowsItsAllocations() const { return capture_.allocations.has_value(); }
  // `known` spares asking twice about an allocation that many replays use.
  bool isIntact(std::map<std::uint64_t, bool>& known) const;

  const std::shared_ptr<Session> session;
  const Tensors inputs;
  const Tensors& outputs() const { return outputs_; }

 private:
  Replay(std::shared_ptr<Session> of, Tensors given, Buffers buffers)
      : session(std::move(of)), inputs(std::move(given)), buffers_(std::move(buffers)) {}
  std::vector<Contents> read(const Tensors&, StreamHandle) const;

  const Buffers buffers_;
  Tensors outputs_;
  Capture capture_{};
};

bool agree(const std::vector<Contents>&, const std::vector<Contents>&, double tolerance);

}  // namespace pinring::onnx
