// The memory that the CPU devices may touch: their allocations, and the ranges that count as page-locked.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "driver.h"

namespace pinring::cpu {

inline void* pointer(Address address) { return reinterpret_cast<void*>(address); }

// Device memory stays apart from malloc's, between guard pages, so that a kernel which overruns an array spoils other
// arrays or faults, as on a GPU, and leaves the process alone.
class Heap {
 public:
  Address take(std::size_t bytes);  // 0 if the system has none
  void give(Address, std::size_t bytes);

 private:
  std::map<std::size_t, std::vector<Address>> spare_;  // small pieces, by size
};

// Any thread may call any method.
class Memory {
 public:
  static constexpr int kAnyDevice = -1;

  explicit Memory(std::uint64_t deviceBytes) : deviceBytes_(deviceBytes) {}

  Address allocate(int device, std::size_t bytes, StreamHandle);
  // Freeing has two steps: `retire` when it is asked for, and `release` when the stream gets there. In between, the
  // memory counts as free for that stream alone. `restore` takes a `retire` back.
  void retire(Address, StreamHandle);
  void restore(Address);
  void release(Address);

  // A loaded image's variables count as allocations of its device.
  void addVariable(int device, const Variable&);
  void removeVariable(const Variable&);

  void adopt(Address, std::size_t bytes);
  void disown(Address, std::size_t bytes);

  void registerHost(Address, std::size_t bytes);
  void unregisterHost(Address);
  bool isRegistered(Address);

  // Throws unless the range lies within one allocation of `device`, or one registered or adopted range.
  void check(const char* what, Address, std::size_t bytes, int device);

 private:
  struct Range {
    std::size_t bytes;
    int device;                        // kAnyDevice for a registered range
    StreamHandle retiredOn = nullptr;  // null while it is live
  };
  using Ranges = std::map<Address, Range>;

  Ranges::iterator find(Address);
  bool overlaps(Address, std::size_t bytes);
  Address takeUnregistered(std::size_t bytes);
  void unretire(Range&);

  const std::uint64_t deviceBytes_;
  std::mutex mutex_;
  Heap heap_;
  Ranges ranges_;
  std::multiset<std::pair<Address, std::size_t>> adopted_;
  std::unordered_map<int, std::uint64_t> usedBytes_;  // by device, retired memory included
  std::map<std::pair<int, StreamHandle>, std::uint64_t> retiredBytes_;
};

}  // namespace pinring::cpu
