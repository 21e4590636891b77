// A model's run as a CUDA graph. Everything here needs the GPU's context.
//
// ONNX Runtime can capture by itself, but in CUDA's global mode, where a query or an allocation on any other thread
// fails. Its graphs also serve one thread and one stream, and last as long as the session. So pinring captures.
#pragma once

#include "driver.h"

namespace pinring::onnx {

class CapturedRun {
 public:
  // Records what `queue` puts on the stream, which nothing else may touch meanwhile, and runs none of it. Throws if a
  // replay might not do the same work. Stalls.
  CapturedRun(StreamHandle, const std::function<void()>& queue);
  // After its launches have finished.
  ~CapturedRun();
  CapturedRun(const CapturedRun&) = delete;

  // On any stream.
  void launch(StreamHandle) const;

 private:
  CapturedRun() = default;

  void* executable_ = nullptr;
};

}  // namespace pinring::onnx
