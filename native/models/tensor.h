// A model's inputs and outputs in memory.
#pragma once

#include <vector>

#include "core/device.h"

namespace pinring::onnx {

using Dimensions = std::vector<std::int64_t>;

struct Tensor {
  std::size_t port;
  Dimensions shape;
  Address address;
  std::size_t bytes;
};
using Tensors = std::vector<Tensor>;
using Wanted = std::vector<std::size_t>;  // the ports of some outputs

// The size of an element of one of ONNX's types, or 0 if pinring has no such arrays.
std::size_t elementBytes(int type);
std::size_t bytesOf(int type, const Dimensions&);

// For the CPU device, whose addresses are the host's.
void copyOnHost(Address to, const Tensor&);

// Device memory that no array names. Whoever drops the last reference must know that no work still uses it.
class Buffer {
 public:
  Buffer(Device&, std::size_t size, StreamHandle);
  ~Buffer();
  Buffer(const Buffer&) = delete;

  Device& device;
  const std::size_t bytes;
  const Address address;
};
using Buffers = std::vector<std::shared_ptr<Buffer>>;

// A copy of a tensor on the host.
struct Contents {
  int type;
  Dimensions shape;
  std::vector<std::uint8_t> bytes;

  // Integers must be equal. Floats may differ by `tolerance` times the largest finite one, or by a few roundings.
  bool agreesWith(const Contents&, double tolerance) const;
};

}  // namespace pinring::onnx
