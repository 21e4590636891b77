// The part of Model that replaces a shape's graph by one with fused convolutions.
#include "core/exit.h"
#include "core/transfer.h"
#include "models/model.h"

namespace pinring::onnx {
namespace {

// Fused convolutions round once where the others round twice, and that adds up over a deep network.
constexpr double kFusionTolerance = 0.02;

}  // namespace

// Compiles the shape's convolutions in a new session, on another thread, while its graph goes on serving. The new graph
// takes over only if it gives this run's outputs for this run's inputs.
void Model::beginFusion(const Run& run, const Key& key, StreamHandle stream) {
  Shape& shape = shapes_.at(key);
  std::unique_lock lock(mutex_);
  shape.wasFusionTried = true;
  lock.unlock();
  auto reservation = device.parking.tryReserve();
  if (!reservation) return;
  auto expected = shape.replay->readOutputs(stream);
  Buffers buffers(buffers_.size());
  Tensors inputs = placeInputs(run, buffers, stream);
  for (std::size_t i = 0; i < inputs.size(); i++) {
    device.driver().copy({inputs[i].address, shape.replay->inputs[i].address, inputs[i].bytes}, stream);
  }
  awaitIdle(device, stream);
  auto compile = [model = weak_from_this(), &on = device, source = source_, traits = traits_, key, inputs, buffers,
                  wanted = run.outputs, expected = std::move(expected), reservation] {
    std::shared_ptr<Replay> fused;
    try {
      auto session = std::make_shared<Session>(on, *source, traits, true);
      Verdict unused;
      for (int tries = 0; !fused && tries < 100 && !model.expired() && !isStopping(); tries++) {
        Tensors outputs = session->run(inputs, wanted, unused);
        try {
          fused = std::make_shared<Replay>(session, inputs, buffers, wanted, outputs);
        } catch (const Error& error) {
          if (!error.is(kCaptureLater)) throw;
        }
      }
      if (fused && !agree(expected, fused->readOutputs(session->stream()), kFusionTolerance)) fused.reset();
    } catch (...) {
      fused.reset();  // the unfused graph stays
    }
    hookExit();
    if (auto self = model.lock()) self->finishFusion(key, std::move(fused));
  };
  isFusing_ = true;
  spawn("pinring fuse", std::move(compile));
}

void Model::finishFusion(const Key& key, std::shared_ptr<Replay> fused) {
  std::unique_lock turn(turn_);
  isFusing_ = false;
  auto found = shapes_.find(key);
  if (!fused || found == shapes_.end() || !found->second.replay) return;
  try {
    awaitLastRun();
  } catch (const Error&) {
    return;
  }
  std::lock_guard lock(mutex_);
  found->second.replay.swap(fused);  // the old one is freed with the parameter, after the locks
  stats_.fused++;
}

}  // namespace pinring::onnx
