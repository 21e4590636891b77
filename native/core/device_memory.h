#pragma once

#include "core/memory.h"

namespace pinring {

// An allocation on a device. When the last reference goes, the memory is freed after the work that still uses it. The
// thread that dropped the reference does not wait for that.
class DeviceMemory final : public Memory {
 public:
  // Allocates memory, and calls `initialize` to queue its first contents on the stream.
  static std::shared_ptr<DeviceMemory> create(Stream&, std::size_t bytes,
                                              const std::function<void(Address)>& initialize);
  // Wraps memory that another library owns. Other streams will wait for the work that this stream has so far. The
  // result starts at the previous multiple of abi::ALLOCATION_ALIGNMENT, as pinring's own allocations do, so that
  // JavaScript can tell an array's alignment from its offset.
  static std::shared_ptr<DeviceMemory> adopt(Stream&, Address, std::size_t bytes);
  // Call this when memory has run out. It blocks for a short time, so that the frees that are queued can happen.
  static void awaitFrees(Device&);

  DeviceMemory(Stream&, std::size_t bytes);
  // Wraps a global variable of a loaded module. The module owns the memory.
  DeviceMemory(Device&, const Variable&, std::shared_ptr<const Module> module);
  DeviceMemory(Stream&, Address foreign, std::size_t bytes);
  ~DeviceMemory() override;

  // For memory that was constructed directly, and that no other thread has yet: its first contents are there at this
  // point of its stream.
  void markCreated(PointPtr);

  Address addressOn(Device&) override;
  // A module's variable may be __constant__, which the GPU caches. If a graph's kernel wrote to it, the next kernel
  // might still read the old value.
  bool isReachedFrom(const Device& user) const override { return &user == &device && !module_; }

  Device& device;
  const Address address;
  // Only for adopted memory. The thread that drops the last reference calls it, with a fence over the work that still
  // uses the memory. It must not throw.
  std::function<void(Fence)> onRetired;

 private:
  bool carriesVerdicts() const override { return true; }

  const std::shared_ptr<const Module> module_;
  const std::optional<Address> foreign_;
};

// Has the monitor free an allocation once the fence has been passed.
void freeAfter(Device&, Address, Fence);

// Counts freed bytes, which pinring keeps for reuse. Once much has been freed, and then nothing for half a second, it
// gives the surplus back so that other programs can have it.
void trimLater(std::size_t bytes);

}  // namespace pinring
