// <cooperative_groups/reduce.h>, scan.h and memcpy_async.h for the CPU device.
#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {

#define PINRING_OPERATION(name, ...) \
  template <class Value>             \
  struct name { Value operator()(Value a, Value b) const { return __VA_ARGS__; } };
PINRING_OPERATION(plus, a + b) PINRING_OPERATION(less, b < a ? b : a) PINRING_OPERATION(greater, a < b ? b : a)
PINRING_OPERATION(bit_and, a & b) PINRING_OPERATION(bit_or, a | b) PINRING_OPERATION(bit_xor, a ^ b)

template <class Value, class Operation = plus<Value>>
inline Value inclusive_scan(const pinring_part& group, Value value, Operation operation = {}) {
  return pinring_cpu::Groups::scan(group, value, operation);
}
template <class Value, class Operation = plus<Value>>
inline Value exclusive_scan(const pinring_part& group, Value value, Operation operation = {}) {
  const Value earlier = group.shfl_up(inclusive_scan(group, value, operation), 1);
  return group.thread_rank() == 0 ? Value{} : earlier;
}
template <unsigned tileSize, class Parent, class Value, class Operation>
inline Value reduce(const thread_block_tile<tileSize, Parent>& group, Value value, Operation operation) {
  return pinring_cpu::Groups::butterfly(group, value, operation);
}
template <class Value, class Operation>
inline Value reduce(const coalesced_group& group, Value value, Operation operation) {
  if (group.size() == 32) return pinring_cpu::Groups::butterfly(group, value, operation);
  return group.shfl(inclusive_scan(group, value, operation), group.size() - 1);
}

// The copy is made at once, each thread taking its share.
template <class Group, class Value>
inline void memcpy_async(const Group& group, Value* to, const Value* from, size_t bytes) {
  const size_t share = (bytes + group.size() - 1) / group.size(), first = min(bytes, size_t(share * group.thread_rank()));
  __builtin_memcpy((char*)to + first, (const char*)from + first, min(share, bytes - first));
}
template <class Group, class Value>
inline void memcpy_async(const Group& group, Value* to, size_t room, const Value* from, size_t count) {
  memcpy_async(group, to, from, min(room, count) * sizeof(Value));
}
template <class Group> inline void wait(const Group& group) { group.sync(); }
template <unsigned, class Group> inline void wait_prior(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
