// What the CUDA C++ peers share: checked calls, owning types and the chunk's contents.
#pragma once

#include <cuda_runtime.h>

#include <memory>

#include "peer.h"

namespace peer {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) fail(std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status));
}

// Prints the "skipped" line when it returns false.
inline bool findGpu(const std::string& name) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return true;
  print(R"({"peer":")" + name + R"(","skipped":"no usable GPU: )" + cudaGetErrorName(status) + "\"}");
  return false;
}

using Words = std::unique_ptr<unsigned[], cudaError_t (*)(void*)>;
using Stream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

inline Words pinnedWords(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  return Words(static_cast<unsigned*>(memory), cudaFreeHost);
}

inline Words deviceWords(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return Words(static_cast<unsigned*>(memory), cudaFree);
}

inline Stream newStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream, cudaStreamDestroy);
}

inline std::vector<unsigned> makeSource(std::size_t bytes) {
  std::vector<unsigned> source(bytes / 4);
  for (unsigned i = 0; i < source.size(); i++) source[i] = i * 2654435761u;
  return source;
}

}  // namespace peer
