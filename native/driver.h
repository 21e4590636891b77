// All that pinring asks of a device. cuda/ and cpu/ implement it with CUDA's rules; everything above it is one path.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "error.h"

namespace pinring {

using Address = std::uint64_t;  // as a device sees it
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using FunctionHandle = struct OpaqueFunction*;
using BlasHandle = struct OpaqueBlas*;

enum class Priority { kLow, kNormal, kHigh };
enum class Compare { kGeq, kEq, kAnd, kNor };  // kGeq is cyclic: the signed difference is not negative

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
};

struct Function {
  FunctionHandle handle;
  int maxThreadsPerBlock;
  int maxSharedBytes;  // what a launch may ask for, beside the kernel's static shared memory
};

// A stream memory operation on a word of 4 or 8 bytes: a wait if `compare` is set, else a write.
struct WordOp {
  Address address;
  std::uint64_t value;
  unsigned bytes;
  std::optional<Compare> compare;
};
inline constexpr std::size_t kMaxWordOps = 255;

// Row-major c (m x n) = a (m x k) times b (k x n). A transposed operand is stored the other way round.
struct Matmul {
  Address a, b, c;
  int m, n, k;
  bool transposeA, transposeB;
  unsigned elementBytes;  // 4 or 8
};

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

  // Each side lies within one allocation of this back end or one page-locked range. Reads when the stream gets there.
  virtual void copy(Address to, Address from, std::size_t bytes, StreamHandle) = 0;
  virtual void fill(Address, std::uint64_t pattern, unsigned elementBytes, std::size_t count, StreamHandle) = 0;
  // At most kMaxWordOps. A write is fenced after the stream's earlier writes.
  virtual void wordOps(const WordOp*, std::size_t count, StreamHandle) = 0;
  virtual void hostFunction(void (*function)(void*), void* data, StreamHandle) = 0;

  // Loads a compiled image so fully that its first launch does not stall. Functions are never unloaded. Stalls.
  virtual Function load(const std::vector<std::uint8_t>& image, const std::string& entry) = 0;
  // `arguments` holds the parameters in order, each at its natural alignment, and is copied before this returns.
  virtual void launch(FunctionHandle, const Shape&, const void* arguments, std::size_t bytes, StreamHandle) = 0;

  // A matrix library handle bound to one stream, for good. `library` is cuBLAS's path. Stalls.
  virtual BlasHandle createBlas(const std::string& library, StreamHandle) = 0;
  virtual void matmul(BlasHandle, const Matmul&) = 0;  // stalls the first time that it meets a shape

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

// Set by whoever runs a host function. Drivers refuse every call while it is, where CUDA might deadlock.
inline thread_local bool inHostFunction = false;

inline void refuseInHostFunction() {
  if (inHostFunction) throw Error(code::kDriver, "A host function called the driver.", "CUDA_ERROR_NOT_PERMITTED");
}

}  // namespace pinring
