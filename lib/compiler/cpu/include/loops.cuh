// Runs a grid-stride loop row by row: one pass of each thread of a block, then the next pass. Thread by thread, each
// pass would touch a new cache line, and nothing could be vectorised. cpu-loops.ts puts in the calls.
// No pointer leads to a local (cpu-escapes.ts), but a struct may hold a reference to one.

namespace pinring_cpu {

// With fewer passes than these, going together costs a thread more than its cache misses do.
constexpr unsigned kPassesToLeave = 6, kPassesToWait = 32;
constexpr size_t kMaxCarriedBytes = 128;  // for each thread, on the first one's stack

template <class T> constexpr bool isValue = __is_trivially_copyable(T);
template <class T> constexpr bool isValue<T&> = false;
template <class T> constexpr bool isValue<T&&> = false;
template <class... T> constexpr bool areValues = (isValue<T> && ...);

// Numbers and vectors of them: unlike a pointer or a struct, they cannot lead to another local.
template <class T> constexpr auto isNumeric(T* value) -> decltype(void(*value * 1), true) { return !__is_class(T); }
#define PINRING_NUMERIC(name)                          \
  constexpr bool isNumeric(name##2*) { return true; }  \
  constexpr bool isNumeric(name##3*) { return true; }  \
  constexpr bool isNumeric(name##4*) { return true; }
PINRING_NUMERIC(int)
PINRING_NUMERIC(uint)
PINRING_NUMERIC(float)
PINRING_NUMERIC(double)
constexpr bool isNumeric(...) { return false; }

template <class T> constexpr auto isInteger(T* value) -> decltype(void(*value % 2), true) { return !__is_class(T); }
constexpr bool isInteger(...) { return false; }

// The bits of the locals that a loop only reads. Each starts a word, so that the compiler can keep them in registers.
template <size_t size>
struct Key {
  uint64_t words[size + 1];

  bool operator==(const Key& other) const {
    uint64_t difference = 0;
    for (size_t i = 0; i < size; ++i) difference |= words[i] ^ other.words[i];
    return difference == 0;
  }
};

template <class T>
inline void append(uint64_t*& words, T value) {
  if constexpr (sizeof value == 4) *words = bitsAs<uint32_t>(value);
  else __builtin_memcpy(words, (const void*)&value, sizeof value);
  words += (sizeof value + 7) / 8;
}

template <class... T>
inline auto keyOf(T... values) {
  Key<(((sizeof(T) + 7) / 8) + ... + 0)> key{};
  uint64_t* next = key.words;
  (append(next, values), ...);
  return key;
}

// Whether any of the bytes could be the address of one of the calling thread's locals.
__attribute__((noinline)) inline bool mayPointAtStack(const void* bytes, size_t size) {
  constexpr uint64_t kHostStackBytes = 8 << 20, kFiberStackBytes = 1 << 20;
  const uint64_t low = uint64_t(__builtin_frame_address(0)), depth = uint64_t(blockFrame) - low;
  for (size_t offset = 0; offset + 8 <= size; ++offset) {
    uint64_t address;
    __builtin_memcpy(&address, static_cast<const char*>(bytes) + offset, 8);
    if (address - low <= (depth < kHostStackBytes ? depth : kFiberStackBytes)) return true;
  }
  return false;
}

template <class Index>
constexpr uint64_t kLargest = ~uint64_t(0) >> (64 - 8 * sizeof(Index) + (Index(-1) < 0));

// Whether the loop is long enough, and counts up to its bound without wrapping.
template <unsigned passes, class Index, class Bound, class Stride>
inline bool suits(Index index, Bound bound, Stride stride) {
  if constexpr (isInteger((Index*)nullptr) && isInteger((Bound*)nullptr) && isInteger((Stride*)nullptr)) {
    const uint64_t end = bound, step = stride;
    return interleaving && end / passes >= step && step >= blockDim.x && blockDim.y * blockDim.z == 1 && bound > 0 &&
           end <= kLargest<Index> && step <= kLargest<Index> - end && index >= 0 && uint64_t(index) < end;
  }
  return false;
}

// Neighbouring threads at one loop, with neighbouring indices and the same fixed locals.
template <class Fixed>
struct Group {
  Fixed key;
  uint64_t first, bound, stride;
  unsigned thread, count;

  bool isNext(const Fixed& otherKey, uint64_t index) const {
    return threadIdx.x == thread + count && index == first + count && key == otherKey;
  }
};

// Makes every pass of every thread of the group.
template <class Index, class Body, class Fixed, class... Carried>
__attribute__((noinline, flatten)) void sweep(const Body body, const Group<Fixed> group,
                                              Carried* __restrict__... carried) {
  const unsigned thread = threadIdx.x;
  interleaving = false;  // for loops that the body calls
  for (uint64_t row = group.first; row < group.bound; row += group.stride) {
    const Index stop = row + group.count < group.bound ? row + group.count : group.bound;
    size_t lane = 0;
    for (Index index = row; index < stop; ++index, ++lane) {
      threadIdx.x = group.thread + lane;
      body(index, carried[lane]...);
    }
  }
  interleaving = true;
  interleaved |= group.count > 1;
  threadIdx.x = thread;
}

// A loop that is the last thing that its threads do. They leave their passes to the end of the block, and return.

template <class Body, class Fixed>
struct Left {
  Group<Fixed> group;
  alignas(Body) char body[sizeof(Body)];
};
template <class Body, class Fixed>
static __thread Left<Body, Fixed> left;

template <class Index, class Body, class Fixed>
void sweepLeft() {
  sweep<Index>(*reinterpret_cast<const Body*>(left<Body, Fixed>.body), left<Body, Fixed>.group);
}

// Returns whether this thread's passes are taken care of.
template <class Body, class Fixed, class Bound, class Stride, class Index>
inline bool leaveRows(const Body body, const Fixed key, Bound bound, Stride stride, Index index) {
  if constexpr (isInteger((Index*)nullptr) && isInteger((Bound*)nullptr) && isInteger((Stride*)nullptr)) {
    auto& [group, keptBody] = left<Body, Fixed>;
    if (leftPasses == sweepLeft<Index, Body, Fixed>) return group.isNext(key, index) && ++group.count;
    if (leftPasses) return false;
    new (keptBody) Body(body);
    group = {key, uint64_t(index), uint64_t(bound), uint64_t(stride), threadIdx.x, 1};
    if (mayPointAtStack(&group.key, sizeof key)) return interleaving = false;
    leftPasses = sweepLeft<Index, Body, Fixed>;
    return true;
  }
  return false;
}

// Any other loop. Its threads wait on their fibers while the first makes the passes of all.

template <class Fixed>
struct Gathering {
  Group<Fixed> group;
  void** carried[pinring_abi::kMaxThreads];  // each thread's locals that the loop changes
};
static __thread void* gathering;  // at gatheringLoop, on its first thread's stack

template <class T>
struct Column {
  Column() {}
  T values[pinring_abi::kMaxThreads];
};

template <class Index, class Body, class Fixed, class... Carried>
inline void sweepColumns(const Body& body, const Gathering<Fixed>& all, Column<Carried>&&... columns) {
  for (unsigned lane = 0; lane < all.group.count; ++lane) {
    void** local = all.carried[lane];
    ((columns.values[lane] = *static_cast<Carried*>(*local++)), ...);
  }
  sweep<Index>(body, all.group, columns.values...);
  for (unsigned lane = 0; lane < all.group.count; ++lane) {
    void** local = all.carried[lane];
    ((*static_cast<Carried*>(*local++) = columns.values[lane]), ...);
  }
}

template <class Index, class... Carried, class Body, class Fixed>
__attribute__((noinline)) bool lead(const Body body, const Group<Fixed> group, const void* loop, void** carried) {
  Gathering<Fixed> all;
  all.group = group;
  all.carried[0] = carried;
  gathering = &all;
  gatheringLoop = loop;
  meet(host->yield);
  gatheringLoop = nullptr;
  // Only locals that are equal on two stacks are known not to point at the ones that are copied.
  if (all.group.count == 1) return interleaving = false;
  sweepColumns<Index>(body, all, Column<Carried>()...);
  return true;
}

// Threads resume in the order that they yielded, so the first has made the passes of all before any other goes on.
template <class Body, class Fixed, class Index, class... Carried>
inline bool join(const Body& body, const Fixed& key, uint64_t bound, uint64_t stride, Index index, Carried&... locals) {
  static char loop;
  void* carried[] = {&locals..., nullptr};
  if (!gatheringLoop) {
    return lead<Index, Carried...>(body, Group<Fixed>{key, uint64_t(index), bound, stride, threadIdx.x, 1}, &loop, carried);
  }
  auto* all = static_cast<Gathering<Fixed>*>(gathering);
  if (gatheringLoop != &loop || !all->group.isNext(key, index)) return false;
  all->carried[all->group.count++] = carried;
  meet(host->yield);
  return true;
}

// Returns whether this thread's passes have been made.
template <class Body, class Fixed, class Bound, class Stride, class Index, class... Carried>
inline bool awaitRows(const Body body, const Fixed key, Bound bound, Stride stride, Index& index, Carried&... carried) {
  if constexpr (isInteger((Index*)nullptr) && isInteger((Bound*)nullptr) && isInteger((Stride*)nullptr) &&
                (isNumeric((Carried*)nullptr) && ...) && (sizeof(Carried) + ... + 0) <= kMaxCarriedBytes) {
    // Copies, so that the locals themselves can stay in registers.
    return [&](Carried... copies) {
      if (!join(body, key, bound, stride, index, copies...)) return false;
      ((carried = copies), ...);
      index += ((uint64_t(bound) - index - 1) / stride + 1) * stride;
      return true;
    }(carried...);
  }
  return false;
}

}  // namespace pinring_cpu
