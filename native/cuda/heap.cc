#include "cuda/heap.h"

#include <algorithm>
#include <vector>

namespace pinring::cuda {
namespace {

// Sixteen sizes to each doubling, so that a block can serve requests near its own and wastes at most 6%.
std::size_t sizeClass(std::size_t bytes) {
  std::size_t step = 512;
  while (step < (32 << 20) && step * 32 < bytes) step *= 2;
  return (bytes + step - 1) / step * step;
}

}  // namespace

bool Heap::tryReuse(Address& address, std::size_t bytes, StreamHandle stream) {
  constexpr std::size_t kLookAt = 16;
  std::lock_guard lock(mutex_);
  auto& blocks = spare_[bytes];
  auto take = [&](std::size_t at) {
    address = blocks[at].address;
    used_.emplace(address, blocks[at]);
    blocks.erase(blocks.begin() + at);
    spareBytes_ -= bytes;
    return true;
  };
  // The stream's own blocks are likeliest among the newest, and finished ones among the oldest.
  for (std::size_t i = 0; i < std::min(kLookAt, blocks.size()); i++) {
    if (std::size_t newest = blocks.size() - 1 - i; blocks[newest].stream == stream) return take(newest);
    if (api_.eventQuery(blocks[i].freed) == 0) return take(i);
  }
  return false;
}

Result Heap::allocate(Address& address, std::size_t bytes, StreamHandle stream) {
  Block block{0, sizeClass(bytes), nullptr, nullptr};
  if (tryReuse(address, block.bytes, stream)) return 0;
  if (Result result = api_.eventCreate(&block.freed, kEventWithoutTiming)) return result;
  if (Result result = api_.memAlloc(&block.address, block.bytes)) {
    api_.eventDestroy(block.freed);
    return result;
  }
  std::lock_guard lock(mutex_);
  used_.emplace(address = block.address, block);
  return 0;
}

Result Heap::free(Address address, StreamHandle stream) {
  std::unique_lock lock(mutex_);
  Block block = used_.at(address);
  lock.unlock();
  if (Result result = api_.eventRecord(block.freed, stream)) return result;
  block.stream = stream;
  lock.lock();
  used_.erase(address);
  spare_[block.bytes].push_back(block);
  spareBytes_ += block.bytes;
  return 0;
}

Result Heap::trim(std::size_t keepBytes) {
  std::vector<Block> surplus;
  std::unique_lock lock(mutex_);
  for (auto size = spare_.rbegin(); size != spare_.rend(); ++size) {
    auto& blocks = size->second;
    for (; spareBytes_ > keepBytes && !blocks.empty() && api_.eventQuery(blocks[0].freed) == 0; blocks.pop_front()) {
      surplus.push_back(blocks[0]);
      spareBytes_ -= blocks[0].bytes;
    }
  }
  lock.unlock();
  Result first = 0;
  for (const Block& block : surplus) {
    api_.eventDestroy(block.freed);
    if (Result result = api_.memFree(block.address); !first) first = result;
  }
  return first;
}

}  // namespace pinring::cuda
