// All that pinring asks of a device. cuda/ and cpu/ implement it with CUDA's rules; everything above it is one path.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "abi.h"
#include "error.h"

namespace pinring {

using Address = std::uint64_t;  // as a device sees it
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using FunctionHandle = struct OpaqueFunction*;
using ModuleHandle = struct OpaqueModule*;
using GraphHandle = struct OpaqueGraph*;

enum class Priority { kLow = abi::PRIORITY_LOW, kNormal = abi::PRIORITY_NORMAL, kHigh = abi::PRIORITY_HIGH };
// kGeq is cyclic: the signed difference is not negative.
enum class Compare { kGeq = abi::COMPARE_GEQ, kEq = abi::COMPARE_EQ, kAnd = abi::COMPARE_AND, kNor = abi::COMPARE_NOR };

struct DeviceInfo {
  std::string name;
  std::uint64_t memoryBytes = 0;
  int major = 0, minor = 0;  // compute capability; 0.0 on the CPU
  int multiprocessors = 0;
  int maxSharedBytes = 0;  // for one block
  bool waitValue64 = false, waitValueNor = false;
};

struct Shape {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  bool cooperative = false;  // all blocks are resident at once, so that they can wait for each other
};

// Compiled code, and the names to find in it.
struct Image {
  struct Entry {
    std::string name;
    std::vector<unsigned> parameterOffsets;  // within a launch's `arguments`
  };
  std::vector<std::uint8_t> code;
  std::vector<Entry> entries;
  std::vector<std::string> variables;
};

struct Function {
  FunctionHandle handle;
  int maxThreadsPerBlock;
  int maxSharedBytes;  // what a launch may ask for, beside the kernel's static shared memory
};

struct Variable {
  Address address;
  std::size_t bytes;
};

// A loaded Image, with its own copy of the variables.
struct Module {
  ModuleHandle handle;
  std::vector<Function> functions;
  std::vector<Variable> variables;
};

// `arguments` holds the parameters in order, each at its natural alignment. The driver copies them at once.
struct Launch {
  FunctionHandle function;
  Shape shape;
  const void* arguments;
  std::size_t argumentBytes;
};

// Each side lies within one allocation of this back end or one page-locked range. Reads when the stream gets there.
struct Copy {
  Address to, from;
  std::size_t bytes;
};

struct Fill {
  Address to;
  std::uint64_t pattern;
  unsigned elementBytes;
  std::size_t count;
};

using GraphWork = std::variant<Launch, Copy, Fill>;

// The nodes of one branch run in their order. Branches may overlap.
struct GraphNode {
  GraphWork work;
  unsigned branch;
};

// One allocation of any library. The id tells it from a later one at the same address.
struct Allocation {
  Address address;
  std::uint64_t id;
};

// Another library's work, as a graph.
struct Capture {
  GraphHandle graph;
  // Those that the graph's nodes point into. Nothing if the driver cannot tell.
  std::optional<std::vector<Allocation>> allocations;
};

// A stream memory operation on a word of 4 or 8 bytes: a wait if `compare` is set, else a write.
struct WordOp {
  Address address;
  std::uint64_t value;
  unsigned bytes;
  std::optional<Compare> compare;
};
inline constexpr std::size_t kMaxWordOps = 255;

// Work for a CPU device's stream, which should return soon after `halted` is set. An Error that it throws is a fault.
using HostWork = std::function<void(const std::atomic<bool>& halted)>;

// Any thread may call any method, except from inside a host function. Failures throw Error. After a device fault every
// method that needs the device throws code::kFault, and queued host functions and word writes never happen.
//
// "Stalls" marks a method that may wait for all the device's queued work, and so for ever while a stream is parked in
// a wait on a word. The other methods return at once, provided that no stream is more than kMaxQueued operations ahead.
class Driver {
 public:
  static constexpr unsigned kMaxQueued = 1000;

  virtual ~Driver() = default;

  // Both take effect in the stream's order. New memory holds garbage.
  virtual Address allocate(std::size_t bytes, StreamHandle) = 0;
  virtual void free(Address, StreamHandle) = 0;
  // Gives freed memory above `keepBytes` back to the system. Stalls.
  virtual void trimMemory(std::size_t keepBytes) = 0;

  // Lets work use a range that another library owns, until disown(). Ranges may overlap. Throws code::kRange for one
  // that this device cannot use.
  virtual void adopt(Address, std::size_t bytes) = 0;
  virtual void disown(Address, std::size_t bytes) noexcept = 0;

  // Page-locks a range for every device of this back end. Ranges must not overlap.
  virtual void registerHost(void* host, std::size_t bytes) = 0;
  virtual void unregisterHost(void* host) = 0;  // stalls
  // Where this device sees a byte of page-locked memory; nothing if the byte is pageable.
  virtual std::optional<Address> mapHost(const void* host) = 0;

  // A blocking stream is ordered with the legacy stream, both ways. Streams are never destroyed.
  virtual StreamHandle createStream(Priority, bool blocking) = 0;
  virtual StreamHandle legacyStream() = 0;
  virtual bool isIdle(StreamHandle) = 0;

  // An event stands for its latest record. One never recorded counts as done.
  virtual EventHandle createEvent(bool timed) = 0;
  virtual void destroyEvent(EventHandle) = 0;
  virtual void record(EventHandle, StreamHandle) = 0;
  virtual void wait(EventHandle, StreamHandle) = 0;  // the event may be of another device of this back end
  virtual bool isDone(EventHandle) = 0;
  virtual double elapsedMs(EventHandle earlier, EventHandle later) = 0;

  virtual void copy(const Copy&, StreamHandle) = 0;
  virtual void fill(const Fill&, StreamHandle) = 0;
  // At most kMaxWordOps. A write is fenced after the stream's earlier writes.
  virtual void wordOps(const WordOp*, std::size_t count, StreamHandle) = 0;
  virtual void hostFunction(void (*function)(void*), void* data, StreamHandle) = 0;

  // Loads an image so fully that a first launch does not stall. No later function gets the same handle. Stalls.
  virtual Module load(const Image&) = 0;
  virtual void unload(const Module&) noexcept = 0;  // after all its uses have finished; stalls
  // How many blocks of this size can be resident at once, which is the largest cooperative grid.
  virtual unsigned maxBlocks(FunctionHandle, unsigned threads, unsigned sharedBytes) = 0;
  virtual void launch(const Launch&, StreamHandle) = 0;

  // Whether a graph may hold small copies and fills, between this device's memory and page-locked memory.
  virtual bool graphsTakeMoves() = 0;
  // No launch in it may be cooperative.
  virtual GraphHandle createGraph(const std::vector<GraphNode>&) = 0;  // stalls, and so does its first launch
  // Gives a node other work of the same kind and function, for later launches.
  virtual void updateGraph(GraphHandle, std::size_t node, const GraphWork&) = 0;
  virtual void launchGraph(GraphHandle, StreamHandle) = 0;
  virtual void destroyGraph(GraphHandle) noexcept = 0;  // after its launches have finished; stalls

  // Whether replaying a library's work is of use here.
  virtual bool wantsCaptures() = 0;
  // Records what `queue` puts on the stream, which nothing else may touch meanwhile, and runs none of it. Throws if the
  // graph would depend on host memory. A wait for the whole device, on any thread, makes it fail. Stalls.
  virtual Capture capture(StreamHandle, const std::function<void()>& queue) = 0;
  virtual bool isAllocated(const Allocation&) = 0;

  // Runs `call` now, with this device current, so that it can use another library. Stalls if `stalls`.
  virtual void callLibrary(const std::function<void()>& call, bool stalls) = 0;
  virtual std::uint64_t context() = 0;  // CUDA's handle of it; 0 on the CPU
  // How a library's work gets onto a stream of a CPU device. A GPU refuses it.
  virtual void runOnHost(HostWork, StreamHandle) = 0;

  // Shows what finished kernels have printed.
  virtual void flushOutput() = 0;
};

// A family of devices. Back ends and their drivers are never destroyed, since threads may use them during exit.
class Backend {
 public:
  virtual ~Backend() = default;
  // Empty if the machine has no such driver or device. Any other trouble throws code::kUnavailable.
  virtual std::vector<DeviceInfo> devices() = 0;
  virtual std::unique_ptr<Driver> open(int ordinal) = 0;  // once for each ordinal
  // The process is exiting: start nothing more.
  virtual void stop() = 0;
  // Whether a thread of this back end still touches its users' memory.
  virtual bool isRunning() = 0;
};

Backend& cudaBackend();
Backend& cpuBackend();

// A driver calls this when it first learns that its device has faulted, on any thread. It does not block.
inline std::atomic<void (*)()> announceFault{+[] {}};

// Set by whoever runs a host function. Drivers refuse every call while it is, where CUDA might deadlock.
inline thread_local bool inHostFunction = false;

inline void refuseInHostFunction() {
  if (inHostFunction) throw Error(code::kDriver, "A host function called the driver.", "CUDA_ERROR_NOT_PERMITTED");
}

}  // namespace pinring
