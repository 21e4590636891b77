// CUDA C for the host's C++ compiler: qualifiers, vector types, built-in variables, and the loops that run a kernel.
// No system header is in reach, as with NVRTC, which also keeps compiling quick.

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#define __CUDA_ARCH__ 750
#define __PINRING_CPU__ 1

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __shared__ thread_local  // a block runs on one host thread, and a host thread runs one block at a time
#define __forceinline__ inline
#define __inline_hint__
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
// CUDA takes `__shared__ alignas(16) float`, where C++ takes only an attribute.
template <size_t bytes> constexpr size_t pinring_alignment() { return bytes; }
template <class T> constexpr size_t pinring_alignment() { return alignof(T); }
#define alignas(...) __align__((pinring_alignment<__VA_ARGS__>()))
#define __builtin_assume(condition) ((void)0)
#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

#define PINRING_VECTORS(name, T, alignment2, alignment4)                      \
  struct name##1 { T x; };                                                    \
  struct alignas(alignment2) name##2 { T x, y; };                             \
  struct name##3 { T x, y, z; };                                              \
  struct alignas(alignment4) name##4 { T x, y, z, w; };                       \
  inline name##1 make_##name##1(T x) { return {x}; }                          \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }          \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PINRING_VECTORS(char, signed char, 2, 4)
PINRING_VECTORS(uchar, unsigned char, 2, 4)
PINRING_VECTORS(short, short, 4, 8)
PINRING_VECTORS(ushort, unsigned short, 4, 8)
PINRING_VECTORS(int, int, 8, 16)
PINRING_VECTORS(uint, unsigned, 8, 16)
PINRING_VECTORS(long, long, 16, 16)
PINRING_VECTORS(ulong, unsigned long, 16, 16)
PINRING_VECTORS(longlong, long long, 16, 16)
PINRING_VECTORS(ulonglong, unsigned long long, 16, 16)
PINRING_VECTORS(float, float, 8, 16)
PINRING_VECTORS(double, double, 16, 16)
// CUDA 13 spells out the alignment of the widest ones.
#define PINRING_ALIGNED(name, T, bytes)                  \
  struct alignas(bytes) name##_##bytes##a { T x, y, z, w; }; \
  inline name##_##bytes##a make_##name##_##bytes##a(T x, T y, T z, T w) { return {x, y, z, w}; }
#define PINRING_WIDE(name, T) PINRING_ALIGNED(name, T, 16) PINRING_ALIGNED(name, T, 32)
PINRING_WIDE(long4, long) PINRING_WIDE(ulong4, unsigned long) PINRING_WIDE(double4, double)
PINRING_WIDE(longlong4, long long) PINRING_WIDE(ulonglong4, unsigned long long)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned vx = 1, unsigned vy = 1, unsigned vz = 1) : x(vx), y(vy), z(vz) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

// Static, and with no address taken, so that the compiler may keep them in registers through a loop.
static __thread uint3 threadIdx, blockIdx;
static __thread dim3 blockDim(0, 0, 0), gridDim(0, 0, 0);
constexpr int warpSize = 32;

#ifdef __clang__
#define PINRING_KEEP __attribute__((used))
#else
#define PINRING_KEEP __attribute__((used, externally_visible))
#endif

extern "C" {
// The linker makes every `extern __shared__` array another name for this one.
PINRING_KEEP __thread char pinring_dynamic_shared[pinring_abi::kMaxSharedBytes] __align__(1024);

void* malloc(size_t);
void free(void*);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
}

inline void* operator new(size_t, void* place) noexcept { return place; }
inline void* operator new[](size_t, void* place) noexcept { return place; }
inline void* operator new(size_t bytes) { return malloc(bytes); }
inline void* operator new[](size_t bytes) { return malloc(bytes); }
inline void operator delete(void* memory) noexcept { free(memory); }
inline void operator delete[](void* memory) noexcept { free(memory); }
inline void operator delete(void* memory, size_t) noexcept { free(memory); }
inline void operator delete[](void* memory, size_t) noexcept { free(memory); }

namespace pinring_cpu {

static __thread const pinring_abi::Host* host;
static __thread bool hasLeader;  // the block's later threads have been handed to fibers

#ifdef PINRING_IN_STEP  // see cpu/include/checks.cuh
// Where the running thread is in the code, and the loops that it has gone round since it waited, outermost first.
static __thread struct {
  unsigned latest, depth;
  struct { unsigned end, turns; } loops[4];
} path;
extern "C" void pinring_resume();
#define PINRING_FORGET_PATH() (pinring_cpu::path = {})
#else
inline void pinring_resume() {}
#define PINRING_FORGET_PATH() ((void)0)
#endif

// The only thread-local variable with a value, and so the first in memory: shared memory follows it.
static __thread char firstLocal = 1;
static __thread size_t localBytes;
inline bool isShared(const volatile void* address) { return size_t(address) - size_t(&firstLocal) < localBytes; }

inline unsigned threadInBlock() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }

// Calls a host function that lets the block's other threads run.
template <class Function, class... Arguments>
inline auto meet(Function function, Arguments... arguments) {
  const uint3 self = threadIdx;
  hasLeader = true;
  const auto result = function(threadInBlock(), arguments...);
  threadIdx = self;
  pinring_resume();
  return result;
}

inline int print(int file, const char* format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  const int result = host->print(file, format, arguments);
  __builtin_va_end(arguments);
  return result;
}

[[noreturn]] __attribute__((cold, noinline)) inline void failAssertion(const char* file, int line, const char* function,
                                                                       const char* expression, const char* summary) {
  print(2, "%s:%d: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", file, line, function,
        blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, expression);
  host->fail(summary);
  __builtin_unreachable();
}

template <class... T>
struct Types {};

template <bool, class T> struct Enable {};
template <class T> struct Enable<true, T> { using Type = T; };
template <bool condition, class T = void> using If = typename Enable<condition, T>::Type;

constexpr size_t alignUp(size_t offset, size_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

// Calls `body` with the values that are packed at `bytes`.
template <class Body, class... Done>
inline void unpack(Types<>, const char*, size_t, Body body, const Done&... done) {
  body(done...);
}
template <class Next, class... Rest, class Body, class... Done>
inline void unpack(Types<Next, Rest...>, const char* bytes, size_t offset, Body body, const Done&... done) {
  union Slot {
    Slot() {}
    Next value;
  } slot;
  offset = alignUp(offset, alignof(Next));
  __builtin_memcpy((void*)&slot, bytes + offset, sizeof(Next));
  unpack(Types<Rest...>{}, bytes, offset + sizeof(Next), body, done..., slot.value);
}

template <class T> struct Stored { using Type = T; };
template <class T> struct Stored<T&> { using Type = T; };  // refused once the signature has been read
template <class T> struct Stored<T&&> { using Type = T; };

template <auto kernel, class... Parameters>
struct Runner {
  using Arguments = Types<typename Stored<Parameters>::Type...>;

  static void runBlock(uint3 block, uint3 size, const typename Stored<Parameters>::Type&... arguments) {
    // The loop counts what most kernels work out, `int i = blockIdx.x * blockDim.x + threadIdx.x`, as a signed number.
    // The compiler then knows that i does not wrap, splits the loop at `if (i < n)`, and vectorises it.
    const unsigned first = block.x * size.x;
    if (first > INT_MAX - pinring_abi::kMaxThreads) return runFarBlock(block, size, arguments...);
    const int end = int(first) + int(size.x);
    for (unsigned z = 0; z < size.z; ++z) {
      for (unsigned y = 0; y < size.y; ++y) {
        for (int i = first; i < end; ++i) {
          // Stated for each thread, so that the compiler sees that a kernel's calls and stores do not change them.
          threadIdx = {i - first, y, z};
          blockIdx = {block.x, block.y, block.z};
          blockDim = {size.x, size.y, size.z};
          hasLeader = false;
          PINRING_FORGET_PATH();
          kernel((Parameters)arguments...);
          if (hasLeader) return host->finishBlock();
        }
      }
    }
  }

  // For blocks past the range of an int.
  __attribute__((noinline)) static void runFarBlock(uint3 block, uint3 size,
                                                    typename Stored<Parameters>::Type... arguments) {
    blockIdx = block;
    blockDim = size;
    hasLeader = false;
    for (unsigned thread = 0; thread < size.x * size.y * size.z; ++thread) {
      runOne(thread, arguments...);
      if (hasLeader) return host->finishBlock();
    }
  }

  __attribute__((noinline)) static void runOne(unsigned thread, typename Stored<Parameters>::Type... arguments) {
    const unsigned row = thread / blockDim.x;
    threadIdx = {thread % blockDim.x, row % blockDim.y, row / blockDim.y};
    PINRING_FORGET_PATH();
    kernel((Parameters)arguments...);
  }

  __attribute__((flatten)) static void runBlocks(const pinring_abi::Launch* launch, uint64_t begin, uint64_t end) {
    const uint3 grid{launch->grid[0], launch->grid[1], launch->grid[2]};
    const uint3 size{launch->block[0], launch->block[1], launch->block[2]};
    const bool* halted = launch->halted;
    host = launch->host;
    localBytes = launch->threadLocalBytes;
    gridDim = grid;
    uint3 block{unsigned(begin % grid.x), unsigned(begin / grid.x % grid.y), unsigned(begin / grid.x / grid.y)};
    unpack(Arguments{}, static_cast<const char*>(launch->arguments), 0, [&](const auto&... arguments) {
      for (; begin < end && !__atomic_load_n(halted, __ATOMIC_RELAXED); ++begin) {
        runBlock(block, size, arguments...);
        if (++block.x < grid.x) continue;
        block.x = 0;
        if (++block.y < grid.y) continue;
        block.y = 0;
        ++block.z;
      }
    });
  }

  static void runThread(const pinring_abi::Launch* launch, unsigned thread) {
    unpack(Arguments{}, static_cast<const char*>(launch->arguments), 0,
           [=](const auto&... arguments) { runOne(thread, arguments...); });
  }
};

template <auto kernel, class... Parameters>
constexpr pinring_abi::Module pinring_module_of(void (*)(Parameters...), unsigned maxThreads) {
  size_t bytes = 0;
  ((bytes = alignUp(bytes, alignof(Parameters)) + sizeof(Parameters)), ...);
  using Run = Runner<kernel, Parameters...>;
  if (maxThreads == 0 || maxThreads > pinring_abi::kMaxThreads) maxThreads = pinring_abi::kMaxThreads;
  return {0, 0, pinring_abi::kVersion, unsigned(bytes), maxThreads, Run::runBlocks, Run::runThread};
}

}  // namespace pinring_cpu

template <class... Arguments>
inline int printf(const char* format, Arguments... arguments) {
  return pinring_cpu::print(1, format, arguments...);
}

#define PINRING_TEXT(text) #text
#define PINRING_EXPANDED_TEXT(text) PINRING_TEXT(text)
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...)                                                                                 \
  ((__VA_ARGS__) ? (void)0                                                                          \
                 : pinring_cpu::failAssertion(__FILE__, __LINE__, __PRETTY_FUNCTION__, #__VA_ARGS__, \
                                              "assert(" #__VA_ARGS__ ") failed at " __FILE__        \
                                              ":" PINRING_EXPANDED_TEXT(__LINE__)))
#endif

[[noreturn]] inline void __trap() {
  pinring_cpu::host->fail(nullptr);
  __builtin_unreachable();
}

typedef long clock_t;
inline long long clock64() { return pinring_cpu::host->clockNs(); }
inline clock_t clock() { return clock64(); }
inline void __nanosleep(unsigned ns) { pinring_cpu::host->sleep(ns); }
