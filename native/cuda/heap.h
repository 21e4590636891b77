#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "cuda/api.h"

namespace pinring::cuda {

// Device memory that is freed in a stream's order and kept for reuse. CUDA's own pools do the same, but stream memory
// operations refuse their memory. Any thread, with the device's context current. Each method returns CUDA's result.
class Heap {
 public:
  explicit Heap(const Api& api) : api_(api) {}

  Result allocate(Address&, std::size_t bytes, StreamHandle);
  Result free(Address, StreamHandle);
  // Stalls.
  Result trim(std::size_t keepBytes);

 private:
  struct Block {
    Address address;
    std::size_t bytes;
    EventHandle freed;
    StreamHandle stream;  // the one that freed it, which may use it again at once
  };
  bool tryReuse(Address&, std::size_t bytes, StreamHandle);

  const Api& api_;
  std::mutex mutex_;
  std::unordered_map<Address, Block> used_;
  std::map<std::size_t, std::deque<Block>> spare_;  // by size, oldest first
  std::size_t spareBytes_ = 0;
};

}  // namespace pinring::cuda
