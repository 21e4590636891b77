#include "cpu/kernel.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "cpu/grid.h"
#include "cpu/threads.h"

namespace pinring::cpu {
namespace {

bool writeAll(int file, const void* data, std::size_t bytes) {
  for (const char* next = static_cast<const char*>(data); bytes > 0;) {
    const ssize_t written = write(file, next, bytes);
    if (written >= 0) {
      next += written;
      bytes -= written;
    } else if (errno == EAGAIN) {  // the runtime makes pipes non-blocking
      pollfd writable{file, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// A bad argument faults in the first vsnprintf, before anything is owned or locked.
int print(int file, const char* format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int length = std::vsnprintf(nullptr, 0, format, again);
  va_end(again);
  if (length <= 0) return length;
  const std::unique_ptr<char[]> text(new (std::nothrow) char[length + std::size_t{1}]);
  if (!text) return -1;
  std::vsnprintf(text.get(), length + std::size_t{1}, format, arguments);
  static std::mutex& whole = *new std::mutex;
  const std::lock_guard lock(whole);
  return writeAll(file, text.get(), length) ? length : -1;
}

PINRING_SWITCHES void fail(const char* assertion) {
  if (assertion) abandon("CUDA_ERROR_ASSERT", assertion);
  abandon("CUDA_ERROR_LAUNCH_FAILED", "a kernel called __trap()");
}

long long clockNs() { return nowNs(); }

void sleepNs(unsigned ns) {
  const std::int64_t end = nowNs() + std::min(ns, 1'000'000u);  // CUDA's limit
  if (spinUntil([&] { return nowNs() >= end; })) return;
  const timespec until{end / 1'000'000'000, end % 1'000'000'000};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
}

constexpr pinring_abi::Host kHost{barrier,       exchange, activeMask, tileBarrier, finishBlock, gridBarrier,
                                  isCooperative, print,    fail,       clockNs,     sleepNs};

class MemoryFile {
 public:
  MemoryFile() : number_(memfd_create("pinring-kernel", MFD_CLOEXEC)) {}
  ~MemoryFile() {
    if (number_ >= 0) close(number_);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

// glibc hands back any loaded object of the same path, and descriptors get reused. So each load spells a serial number
// into its path, with "./" for a one and "/" for a zero.
std::string unusedPath(int file) {
  static std::atomic<std::uint64_t> loads{0};
  for (;;) {
    std::string path = "/proc/self/fd/";
    for (std::uint64_t serial = ++loads; serial; serial >>= 1) path += serial & 1 ? "./" : "/";
    path += std::to_string(file);
    void* taken = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);  // by another copy of the addon
    if (!taken) return path;
    dlclose(taken);
  }
}

Error refusal(const std::string& why, const char* cudaName) {
  return {code::kDriver, "The CPU device could not load a kernel: " + why + ".", cudaName};
}

void* openLibrary(const std::vector<std::uint8_t>& image) {
  const MemoryFile file;
  if (file.number() < 0 || !writeAll(file.number(), image.data(), image.size())) {
    throw refusal(std::strerror(errno), "CUDA_ERROR_OPERATING_SYSTEM");
  }
  void* library = dlopen(unusedPath(file.number()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw refusal(dlerror(), "CUDA_ERROR_INVALID_IMAGE");
  return library;
}

std::uint64_t volume(const std::array<unsigned, 3>& size) { return std::uint64_t{size[0]} * size[1] * size[2]; }

bool fits(const std::array<unsigned, 3>& size, const std::array<unsigned, 3>& limit) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (size[axis] == 0 || size[axis] > limit[axis]) return false;
  }
  return true;
}

}  // namespace

SharedObject::SharedObject(const std::vector<std::uint8_t>& image) : library_(openLibrary(image), dlclose) {}

const void* SharedObject::find(const std::string& name) const {
  const void* found = dlsym(library_.get(), name.c_str());
  if (!found) throw refusal("its image has no " + name, "CUDA_ERROR_NOT_FOUND");
  return found;
}

const pinring_abi::Module& SharedObject::module(const std::string& entry) const {
  const auto& found = *static_cast<const pinring_abi::Module*>(find(entry));
  if (found.version == pinring_abi::kVersion) return found;
  throw refusal("another version of pinring compiled it", "CUDA_ERROR_INVALID_IMAGE");
}

Variable SharedObject::variable(const std::string& name) const {
  const auto& found = *static_cast<const pinring_abi::Variable*>(find(name));
  return {reinterpret_cast<Address>(found.address), found.bytes};
}

// Each block takes a host thread, and each of its threads a few pages of stack.
unsigned Kernel::maxBlocks(unsigned threads, unsigned sharedBytes) const {
  constexpr unsigned kMaxBlocks = 128, kMaxGridThreads = 32768;
  if (threads == 0 || threads > module_.maxThreads || sharedBytes > static_cast<unsigned>(maxSharedBytes())) return 0;
  return std::min(kMaxBlocks, kMaxGridThreads / threads);
}

void Kernel::check(const Shape& shape, std::size_t argumentBytes) const {
  const auto refuse = [](const std::string& why) { throw Error(code::kDriver, why, "CUDA_ERROR_INVALID_VALUE"); };
  if (!fits(shape.grid, {0x7fffffff, 65535, 65535})) {
    refuse("A grid must be from 1 x 1 x 1 to 2147483647 x 65535 x 65535 blocks.");
  }
  if (!fits(shape.block, {1024, 1024, 64}) || volume(shape.block) > module_.maxThreads) {
    refuse("A block of this kernel must have from 1 to " + std::to_string(maxThreads()) +
           " threads, and at most 64 along z.");
  }
  if (shape.sharedBytes > static_cast<unsigned>(maxSharedBytes())) {
    refuse("This kernel can have at most " + std::to_string(maxSharedBytes()) + " bytes of dynamic shared memory.");
  }
  if (shape.cooperative && volume(shape.grid) > maxBlocks(volume(shape.block), shape.sharedBytes)) {
    throw Error(code::kDriver, "This cooperative launch has too many blocks.",
                "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE");
  }
  if (argumentBytes < module_.argumentBytes) {
    refuse("This kernel takes " + std::to_string(module_.argumentBytes) + " bytes of arguments, not " +
           std::to_string(argumentBytes) + ".");
  }
}

Outcome Kernel::run(const Shape& shape, const void* arguments, const std::atomic<bool>& halted) {
  static_assert(sizeof halted == sizeof(bool));
  const pinring_abi::Launch launch{{shape.grid[0], shape.grid[1], shape.grid[2]},
                                   {shape.block[0], shape.block[1], shape.block[2]},
                                   arguments,
                                   reinterpret_cast<const bool*>(&halted),
                                   &kHost,
                                   module_.threadLocalBytes};
  if (shape.cooperative) return runTogether(module_, launch, volume(shape.grid), halted);
  const auto threads = static_cast<double>(volume(shape.block));
  Spread done = spread(volume(shape.grid), threadNs_.load(std::memory_order_relaxed) * threads, halted,
                       [&](std::uint64_t begin, std::uint64_t end) { return runBlocks(module_, launch, begin, end); });
  threadNs_.store(done.itemNs / threads, std::memory_order_relaxed);
  return std::move(done.outcome);
}

}  // namespace pinring::cpu
