#include "models/replay.h"

#include <algorithm>

#include "core/transfer.h"

namespace pinring::onnx {

// Delegating to the other constructor makes the destructor run even if the body below throws.
Replay::Replay(std::shared_ptr<Session> of, Tensors given, Buffers buffers, const Wanted& wanted, Tensors outputs)
    : Replay(std::move(of), std::move(given), std::move(buffers)) {
  Device& device = session->device;
  Driver& driver = device.driver();
  const StreamHandle stream = session->stream();
  Buffers saved;
  auto restoreInputs = [&] {
    for (std::size_t i = 0; i < saved.size(); i++)
      driver.copy({inputs[i].address, saved[i]->address, inputs[i].bytes}, stream);
    awaitIdle(device, stream);
  };
  auto awaitEnd = [&](void*) { awaitIdle(device, stream); };
  std::unique_ptr<void, decltype(awaitEnd)> beforeBuffersAreFreed(this, awaitEnd);
  for (const Tensor& input : inputs) {
    auto& copy = saved.emplace_back(std::make_shared<Buffer>(device, input.bytes, stream));
    driver.copy({copy->address, input.address, input.bytes}, stream);
    driver.fill({input.address, 1, 1, input.bytes}, stream);
  }
  awaitIdle(device, stream);

  Verdict unused;
  outputs_ = std::move(outputs);
  try {
    capture_ = session->capture(inputs, wanted, outputs_);
  } catch (const Error& error) {
    restoreInputs();
    if (error.is(kCaptureLater)) throw;
    // A failed capture can leave an error with CUDA's runtime, which the next run would take for its own.
    try {
      session->run(inputs, wanted, unused);
    } catch (const Error&) {
      // That was the error.
    }
    throw;
  }
  restoreInputs();
  auto expected = read(session->run(inputs, wanted, unused), stream);
  // An output that the graph does not write must not be right because the plain run has left it there.
  for (const Tensor& output : outputs_) driver.fill({output.address, 0x7b, 1, output.bytes}, stream);
  restoreInputs();
  launch(stream);
  if (!agree(expected, readOutputs(stream), 0))
    throw Error(kModelFailed, "its graph gave other values than a plain run");
}

Replay::~Replay() {
  if (capture_.graph) session->device.driver().destroyGraph(capture_.graph);
}

std::vector<Contents> Replay::readOutputs(StreamHandle stream) const { return read(outputs_, stream); }

std::vector<Contents> Replay::read(const Tensors& tensors, StreamHandle stream) const {
  awaitIdle(session->device, stream);
  std::vector<Contents> all;
  for (const Tensor& tensor : tensors) {
    int type = session->description.outputs[tensor.port].type;
    std::uint8_t* to =
        all.emplace_back(Contents{type, tensor.shape, std::vector<std::uint8_t>(tensor.bytes)}).bytes.data();
    if (session->isOnGpu) {
      download(session->device, stream, to, tensor.address, tensor.bytes);
    } else {
      copyOnHost(reinterpret_cast<Address>(to), tensor);
    }
  }
  return all;
}

bool Replay::isIntact(std::map<std::uint64_t, bool>& known) const {
  return std::all_of(capture_.allocations->begin(), capture_.allocations->end(), [&](const Allocation& allocation) {
    auto [entry, isNew] = known.emplace(allocation.id, false);
    try {
      if (isNew) entry->second = session->device.driver().isAllocated(allocation);
    } catch (const Error&) {
      // What cannot be shown to be there counts as gone.
    }
    return entry->second;
  });
}

bool agree(const std::vector<Contents>& a, const std::vector<Contents>& b, double tolerance) {
  auto isClose = [tolerance](const Contents& one, const Contents& other) { return one.agreesWith(other, tolerance); };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), isClose);
}

}  // namespace pinring::onnx
