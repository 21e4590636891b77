// How a kernel's threads work together on the CPU device: barriers, warp operations, atomics and fences.

namespace pinring_cpu {

template <class To, class From>
inline To bitsAs(From from) {
  union Slot {
    Slot() : bytes{} {}
    char bytes[sizeof(To)];
    To to;
  } slot;
  __builtin_memcpy(slot.bytes, (const void*)&from, sizeof from < sizeof(To) ? sizeof from : sizeof(To));
  return slot.to;
}

inline unsigned lane() { return threadInBlock() % 32; }
inline pinring_abi::Tally tally(bool predicate) { return meet(host->barrier, predicate); }
inline unsigned lanesAt(unsigned place) { return meet(host->activeMask, place); }
inline pinring_abi::Exchange vote(unsigned mask, bool predicate) { return meet(host->exchange, mask, predicate, 0); }

template <class T>
inline T shuffle(unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  return bitsAs<T>(meet(host->exchange, mask, bitsAs<uint64_t>(value), source).value);
}

// Calls visit(lane, value) for each lane that takes part. Returns those lanes.
template <class T, class Visit>
inline unsigned gather(unsigned mask, T value, Visit visit) {
  const unsigned lanes = vote(mask, false).lanes;
  for (unsigned rest = lanes; rest; rest &= rest - 1) {
    const unsigned source = __builtin_ctz(rest);
    visit(source, shuffle(mask, value, source));
  }
  return lanes;
}

// Shared memory belongs to one host thread, and needs no locked instruction.
template <class T, class Change>
inline T update(T* address, Change change) {
  T old, next;
  if (isShared(address)) {
    old = *address;
    *address = change(old);
    return old;
  }
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do next = change(old);
  while (!__atomic_compare_exchange(address, &old, &next, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
  return old;
}

template <class T>
inline T add(T* address, T value) {
  if (!isShared(address)) return __atomic_fetch_add(address, value, __ATOMIC_ACQ_REL);
  const T old = *address;
  *address = T(uint64_t(old) + uint64_t(value));
  return old;
}

}  // namespace pinring_cpu

inline void __syncthreads() { pinring_cpu::tally(false); }
inline int __syncthreads_count(int predicate) { return pinring_cpu::tally(predicate).agreed; }
inline int __syncthreads_or(int predicate) { return pinring_cpu::tally(predicate).agreed != 0; }
inline int __syncthreads_and(int predicate) { return pinring_cpu::tally(!predicate).agreed == 0; }

inline void __syncwarp(unsigned mask = ~0u) { pinring_cpu::vote(mask, false); }
inline unsigned __ballot_sync(unsigned mask, int predicate) { return pinring_cpu::vote(mask, predicate).ballot; }
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
inline int __uni_sync(unsigned mask, int predicate) {
  const pinring_abi::Exchange result = pinring_cpu::vote(mask, predicate);
  return result.ballot == 0 || result.ballot == result.lanes;
}

// A lane whose source lies outside its segment of `width` lanes keeps its own value.
template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return pinring_cpu::shuffle(mask, value, (pinring_cpu::lane() & -width) | (source & (width - 1)));
}
template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = pinring_cpu::lane();
  return pinring_cpu::shuffle(mask, value, (lane & (width - 1)) >= delta % 32 ? lane - delta % 32 : lane);
}
template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = pinring_cpu::lane(), source = lane + delta % 32;
  return pinring_cpu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int laneMask, int width = 32) {
  const unsigned lane = pinring_cpu::lane(), source = lane ^ (laneMask & 31);
  return pinring_cpu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
inline unsigned __match_any_sync(unsigned mask, T value) {
  const auto bits = pinring_cpu::bitsAs<uint64_t>(value);
  unsigned same = 0;
  pinring_cpu::gather(mask, bits, [&](unsigned lane, uint64_t other) { same |= unsigned(other == bits) << lane; });
  return same;
}
template <class T>
inline unsigned __match_all_sync(unsigned mask, T value, int* predicate) {
  const unsigned same = __match_any_sync(mask, value);
  *predicate = same == pinring_cpu::vote(mask, false).lanes;
  return *predicate ? mask : 0;
}

// Not templates: a narrower value is widened first.
#define PINRING_REDUCE(T, name, expression)                  \
  inline T __reduce_##name##_sync(unsigned mask, T a) {      \
    pinring_cpu::gather(mask, a, [&](unsigned lane, T b) {   \
      if (lane != pinring_cpu::lane()) a = expression;       \
    });                                                      \
    return a;                                                \
  }
#define PINRING_REDUCE_BOTH(name, expression) PINRING_REDUCE(int, name, expression) PINRING_REDUCE(unsigned, name, expression)
PINRING_REDUCE_BOTH(add, unsigned(a) + b)
PINRING_REDUCE_BOTH(min, a < b ? a : b)
PINRING_REDUCE_BOTH(max, a > b ? a : b)
PINRING_REDUCE(unsigned, and, a & b)
PINRING_REDUCE(unsigned, or, a | b)
PINRING_REDUCE(unsigned, xor, a ^ b)

// The same overloads as CUDA's, so that what compiles here compiles there.
#define PINRING_SCOPES(T, name, parameters, ...)             \
  inline T name parameters { return __VA_ARGS__; }           \
  inline T name##_block parameters { return __VA_ARGS__; }   \
  inline T name##_system parameters { return __VA_ARGS__; }
#define PINRING_ATOMIC(T, name, next) \
  PINRING_SCOPES(T, name, (T* address, T value), pinring_cpu::update(address, [=](T old) -> T { return next; }))
#define PINRING_ATOMIC_CAS(T)                                       \
  PINRING_SCOPES(T, atomicCAS, (T* address, T expected, T value),   \
                 __sync_val_compare_and_swap(address, expected, value))
#define PINRING_ATOMIC_BITS(T)                            \
  PINRING_ATOMIC(T, atomicMin, value < old ? value : old) \
  PINRING_ATOMIC(T, atomicMax, value > old ? value : old) \
  PINRING_ATOMIC(T, atomicAnd, old & value)               \
  PINRING_ATOMIC(T, atomicOr, old | value)                \
  PINRING_ATOMIC(T, atomicXor, old ^ value)
#define PINRING_ATOMIC_INTEGER(T)                                                          \
  PINRING_SCOPES(T, atomicAdd, (T* address, T value), pinring_cpu::add(address, value))    \
  PINRING_ATOMIC(T, atomicExch, value)                                                     \
  PINRING_ATOMIC_CAS(T)                                                                    \
  PINRING_ATOMIC_BITS(T)
PINRING_ATOMIC_INTEGER(int)
PINRING_ATOMIC_INTEGER(unsigned)
PINRING_ATOMIC_INTEGER(unsigned long long)
PINRING_ATOMIC_BITS(long long)
PINRING_ATOMIC_CAS(unsigned short)
PINRING_SCOPES(int, atomicSub, (int* address, int value), pinring_cpu::add(address, int(-unsigned(value))))
PINRING_SCOPES(unsigned, atomicSub, (unsigned* address, unsigned value), pinring_cpu::add(address, -value))
PINRING_ATOMIC(unsigned, atomicInc, old >= value ? 0 : old + 1)
PINRING_ATOMIC(unsigned, atomicDec, old == 0 || old > value ? value : old - 1)
PINRING_ATOMIC(float, atomicExch, value)
PINRING_ATOMIC(float, atomicAdd, old + value)
PINRING_ATOMIC(double, atomicAdd, old + value)
// As on a GPU, only each element is atomic.
PINRING_SCOPES(float2, atomicAdd, (float2* at, float2 v), {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y)})
PINRING_SCOPES(float4, atomicAdd, (float4* at, float4 v),
               {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y), atomicAdd(&at->z, v.z), atomicAdd(&at->w, v.w)})

inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }
inline unsigned __isShared(const void* address) { return pinring_cpu::isShared(address); }

// Cache hints. Those that skip a cache must read memory each time.
#define PINRING_LOAD(name, before) \
  template <class T>               \
  inline T name(const T* address) { return before, *address; }
PINRING_LOAD(__ldg, void())
PINRING_LOAD(__ldca, void())
PINRING_LOAD(__ldcs, void())
PINRING_LOAD(__ldlu, void())
PINRING_LOAD(__ldcg, __threadfence_block())
PINRING_LOAD(__ldcv, __threadfence_block())
#define PINRING_STORE(name) \
  template <class T>        \
  inline void name(T* address, typename pinring_cpu::Stored<T>::Type value) { *address = value; }
PINRING_STORE(__stwb)
PINRING_STORE(__stcg)
PINRING_STORE(__stcs)
PINRING_STORE(__stwt)
