// What a kernel built for the CPU device and the addon (native/cpu) know of each other. Both compile this file.
#ifndef PINRING_CPU_ABI
#define PINRING_CPU_ABI

namespace pinring_abi {

constexpr unsigned kVersion = 5;
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kMaxSharedBytes = 227 * 1024;

// What a thread learns from a barrier.
struct Tally {
  unsigned agreed, threads;
};

// What a lane learns from a warp operation: its source's value, whose values were not zero, and who took part.
struct Exchange {
  unsigned long long value;
  unsigned ballot, lanes;
};

// `thread` is the caller's linear index in its block. The first four let the block's other threads run.
struct Host {
  Tally (*barrier)(unsigned thread, bool predicate);
  Exchange (*exchange)(unsigned thread, unsigned mask, unsigned long long value, unsigned sourceLane);
  unsigned (*activeMask)(unsigned thread, unsigned place);
  bool (*tileBarrier)(unsigned thread, unsigned size);  // for 64 threads or more; always true
  void (*finishBlock)();  // for the block's first thread to call one of those, once it has returned
  void (*gridBarrier)();  // for one thread of each block, while the rest wait
  bool (*isCooperative)();
  int (*print)(int file, const char* format, __builtin_va_list);
  void (*fail)(const char* assertion);  // null for a trap; never returns
  long long (*clockNs)();
  void (*sleep)(unsigned ns);
};

struct Launch {
  unsigned grid[3], block[3];
  const void* arguments;
  const bool* halted;  // read atomically between blocks
  const Host* host;
  unsigned threadLocalBytes;  // the module's
};

struct Module {
  // The compiler's driver writes these two into the linked image.
  unsigned staticSharedBytes, threadLocalBytes;
  unsigned version, argumentBytes, maxThreads;
  void (*runBlocks)(const Launch*, unsigned long long begin, unsigned long long end);
  void (*runThread)(const Launch*, unsigned thread);  // of the block that runBlocks is in
};

// Tells where one of a program's symbols is.
struct Variable {
  const volatile void* address;
  unsigned long bytes;
};

}  // namespace pinring_abi

#endif
