// What the host's compiler cannot match without help. Its sanitizer options make it call these; no sanitizer is linked.

namespace pinring_cpu {

// How each of the compiler's records begins.
struct Place {
  const char* file;
  unsigned line, column;
};

__attribute__((cold, noinline)) inline void warnOnce(Place* place, const char* what) {
  if (__atomic_load_n(&place->column, __ATOMIC_RELAXED) == ~0u) return;
  if (__atomic_exchange_n(&place->column, ~0u, __ATOMIC_RELAXED) == ~0u) return;
  print(2, "pinring: %s:%u: %s\n", place->file, place->line, what);
}

}  // namespace pinring_cpu

extern "C" {

PINRING_KEEP void __ubsan_handle_float_cast_overflow(void* place, void*) {
  pinring_cpu::warnOnce(static_cast<pinring_cpu::Place*>(place),
                        "a float was converted to an integer type that cannot hold it, so the CPU device's result may "
                        "differ from a GPU's. Clamp it first, or use __float2int_rz() and its kin, which saturate.");
}

PINRING_KEEP void __ubsan_handle_shift_out_of_bounds(void* place, void*, void*) {
  pinring_cpu::warnOnce(static_cast<pinring_cpu::Place*>(place),
                        "a value was shifted by its whole width or more, so the CPU device's result may differ from a "
                        "GPU's. Shift a wider type, or test the count first.");
}

// Older kernels count on a warp's lanes to reach `volatile` shared memory in step. So each lane waits before such an
// access, and those that are earliest in the code go first. __activemask() waits in the same way, which keeps apart
// the lanes that call one function from two branches.
#ifdef PINRING_IN_STEP
#if __GNUC__ < 12  // as clang says too
#error This compiler lacks the options or the attributes.
#endif

#define PINRING_HOOK PINRING_KEEP __attribute__((noinline, no_sanitize("thread"), no_sanitize_coverage))
#define PINRING_CALLER unsigned(size_t(__builtin_return_address(0)) - size_t(&__ehdr_start))
extern __attribute__((visibility("hidden"))) const char __ehdr_start;  // the linker puts it before all code

// Called in each basic block. A step backward is a turn of a loop, and ends the loops inside that one.
PINRING_HOOK void __sanitizer_cov_trace_pc() {
  auto& [latest, depth, loops] = pinring_cpu::path;
  if (PINRING_CALLER < latest) {
    while (depth > 0 && loops[depth - 1].end < latest) --depth;
    if (depth > 0 && loops[depth - 1].end == latest) ++loops[depth - 1].turns;
    else if (depth < sizeof loops / sizeof *loops) loops[depth++] = {latest, 1};
  }
  latest = PINRING_CALLER;
}

PINRING_HOOK void pinring_resume() { pinring_cpu::path = {PINRING_CALLER}; }

// Returns the lanes that stand at `place`. For each turn of a loop, a lane first waits for those in the pass before.
PINRING_HOOK unsigned pinring_converge(unsigned place) {
  const auto path = pinring_cpu::path;
  for (unsigned i = 0; i < path.depth && path.loops[i].end > place; ++i) {
    for (unsigned turn = 0; turn < path.loops[i].turns; ++turn) pinring_cpu::lanesAt(path.loops[i].end);
  }
  const unsigned lanes = pinring_cpu::lanesAt(place);
  pinring_cpu::path = {path.latest};
  return lanes;
}

PINRING_HOOK unsigned __activemask(unsigned = 0) { return pinring_converge(PINRING_CALLER); }

PINRING_HOOK void pinring_step(void* address, unsigned place) {
  const auto path = pinring_cpu::path;
  const bool isShared = pinring_cpu::isShared(address);  // which moves the path
  pinring_cpu::path = path;
  if (isShared) pinring_converge(place);
}

#define PINRING_ACCESS(name)                \
  PINRING_HOOK void __tsan_##name(void*) {} \
  PINRING_HOOK void __tsan_volatile_##name(void* address) { pinring_step(address, PINRING_CALLER); }
#define PINRING_ACCESSES(bytes) PINRING_ACCESS(read##bytes) PINRING_ACCESS(write##bytes)
PINRING_ACCESSES(1) PINRING_ACCESSES(2) PINRING_ACCESSES(4) PINRING_ACCESSES(8) PINRING_ACCESSES(16)
PINRING_HOOK void __tsan_read_range(void*, long) {}
PINRING_HOOK void __tsan_write_range(void*, long) {}
PINRING_HOOK void __tsan_vptr_update(void*, void*) {}
PINRING_HOOK void __tsan_init() {}

// The option turns atomics into calls too.
#define PINRING_ATOMICS(bits, T)                                                                                  \
  PINRING_HOOK T __tsan_atomic##bits##_load(const volatile void* at, int) {                                       \
    return __atomic_load_n((const volatile T*)at, __ATOMIC_SEQ_CST);                                              \
  }                                                                                                               \
  PINRING_HOOK T __tsan_atomic##bits##_exchange(volatile void* at, T value, int) {                                \
    return __atomic_exchange_n((volatile T*)at, value, __ATOMIC_SEQ_CST);                                         \
  }                                                                                                               \
  PINRING_HOOK T __tsan_atomic##bits##_fetch_add(volatile void* at, T value, int) {                               \
    return __atomic_fetch_add((volatile T*)at, value, __ATOMIC_SEQ_CST);                                          \
  }                                                                                                               \
  PINRING_HOOK bool __tsan_atomic##bits##_compare_exchange_strong(volatile void* at, void* old, T value, int, int) { \
    return __atomic_compare_exchange_n((volatile T*)at, (T*)old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
PINRING_ATOMICS(8, uint8_t) PINRING_ATOMICS(16, uint16_t) PINRING_ATOMICS(32, uint32_t) PINRING_ATOMICS(64, size_t)
PINRING_HOOK void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
PINRING_HOOK void __tsan_atomic_signal_fence(int) {}

// One copy of each kernel, with all that it calls, so that addresses follow the order of the source. Its caller
// must assume nothing of it: the compiler takes the hooks to change no variable.
#undef __global__
#define __global__ __attribute__((noipa, flatten))

#else

inline unsigned __activemask(unsigned line = __builtin_LINE()) { return pinring_cpu::lanesAt(line); }

#ifdef PINRING_OUT_OF_STEP
long pinring_write(int, const void*, size_t) __asm__("write");
__attribute__((constructor)) static void pinring_warn() {
  const char text[] = "pinring: this kernel uses volatile shared memory, __activemask() or coalesced_threads(). With this "
                      "compiler the CPU device cannot run a warp's lanes in step, so the result may differ from a "
                      "GPU's. Use g++ 12 or later.\n";
  pinring_write(2, text, sizeof text - 1);
}
#endif

#endif
}
