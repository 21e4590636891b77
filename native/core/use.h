#pragma once

#include <cstddef>
#include <iterator>
#include <memory>

namespace pinring {

class Memory;

enum class Access {
  kRead,
  kReadAddresses,  // a read of elements that could be pointers, so the kernel may reach other memory too
  kWrite,          // it may read too, as a kernel may through any pointer that is not const
  kOverwrite,      // the old contents have no part in the result
  kOpen,           // the caller has a raw pointer, so it counts as writing until another stream uses the memory
  kWord,           // a wait on a word or a write of one: it keeps the memory alive, and makes no stream wait
  kHold,           // like kWord, but for all that the stream does until it goes back to the pool
};

inline bool isWrite(Access access) {
  return access == Access::kWrite || access == Access::kOverwrite || access == Access::kOpen;
}

// Says how one operation uses some memory, starting `offset` bytes into it. Streams are ordered by whole allocations.
// `bytes` only tells which verdicts (verdict.h) the operation takes up and passes on, and with 0 there are none.
struct Use {
  std::shared_ptr<Memory> memory;
  Access access;
  std::size_t offset = 0, bytes = 0;
};

// A view of the caller's array or vector of uses. Ordered sorts that list in place.
class Uses {
 public:
  Uses() = default;
  template <class List, class = decltype(std::data(std::declval<List&>()))>
  Uses(List& list) : begin_(std::data(list)), end_(begin_ + std::size(list)) {}

  Use* begin() const { return begin_; }
  Use* end() const { return end_; }

 private:
  Use *begin_ = nullptr, *end_ = nullptr;
};

}  // namespace pinring
