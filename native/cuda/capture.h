// Records another library's work as a CUDA graph. The device's context must be current.
//
// ONNX Runtime can capture by itself, but in CUDA's global mode, where a query or an allocation on any other thread
// fails. Its graphs also serve one thread and one stream, and last as long as the session. So pinring captures.
#pragma once

#include "cuda/api.h"

namespace pinring::cuda {

// As Driver::capture(). `check` throws for a failed call.
Capture captureGraph(const Api&, StreamHandle, const std::function<void()>& queue,
                     const std::function<void(Result, const char* call)>& check);

// 0 if CUDA knows no allocation there.
std::uint64_t allocationIdAt(const Api&, Address);

}  // namespace pinring::cuda
