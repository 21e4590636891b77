#include "cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace pinring::cpu {
namespace {

constexpr std::size_t kAlignmentBytes = 256;
constexpr std::size_t kLargestPieceBytes = 256 << 10;
constexpr std::size_t kSlabBytes = 2 << 20;
constexpr std::size_t kGuardBytes = 256 << 10;
constexpr std::size_t kPoisonBytes = 4096;
constexpr int kPoison = 0xcd;


Address mapGuarded(std::size_t bytes) {
  void* mapping = mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return 0;
  const Address address = reinterpret_cast<Address>(mapping) + kGuardBytes;
  if (mprotect(pointer(address), bytes, PROT_READ | PROT_WRITE) == 0) return address;
  munmap(mapping, bytes + 2 * kGuardBytes);
  return 0;
}

std::size_t pieceBytes(std::size_t bytes) {
  std::size_t piece = kAlignmentBytes;
  while (piece < bytes) piece *= 2;
  return piece;
}

Error invalid(const std::string& message) { return {code::kDriver, message, "CUDA_ERROR_INVALID_VALUE"}; }

}  // namespace

Address Heap::take(std::size_t bytes) {
  if (bytes > kLargestPieceBytes) {
    const Address address = mapGuarded(bytes);
    if (address) madvise(pointer(address), bytes, MADV_HUGEPAGE);
    return address;
  }
  const std::size_t piece = pieceBytes(bytes);
  std::vector<Address>& spare = spare_[piece];
  if (spare.empty()) {
    const Address slab = mapGuarded(kSlabBytes);
    if (!slab) return 0;
    for (std::size_t end = kSlabBytes; end > 0; end -= piece) spare.push_back(slab + end - piece);
  }
  const Address address = spare.back();
  spare.pop_back();
  return address;
}

void Heap::give(Address address, std::size_t bytes) {
  if (bytes <= kLargestPieceBytes) return spare_[pieceBytes(bytes)].push_back(address);
  munmap(pointer(address - kGuardBytes), bytes + 2 * kGuardBytes);
}

Address Memory::allocate(int device, std::size_t bytes, StreamHandle stream) {
  if (bytes == 0) throw invalid("An allocation cannot be empty.");
  const std::lock_guard lock(mutex_);
  // Going over the limit by what this stream has retired is safe: pages take memory only once the stream writes them.
  const auto retired = retiredBytes_.find({device, stream});
  const std::uint64_t used = usedBytes_[device] - (retired == retiredBytes_.end() ? 0 : retired->second);
  const std::uint64_t available = deviceBytes_ - std::min(used, deviceBytes_);
  const Address address = bytes <= available ? takeUnregistered(bytes) : 0;
  if (!address) {
    throw Error(code::kOutOfMemory,
                "cpu:" + std::to_string(device) + " is out of memory: " + std::to_string(bytes) +
                    " bytes were asked for, with " + std::to_string(used) + " of " + std::to_string(deviceBytes_) +
                    " in use. Dispose of arrays, or use fewer or smaller slots.",
                "CUDA_ERROR_OUT_OF_MEMORY");
  }
  ranges_[address] = {bytes, device};
  usedBytes_[device] += bytes;
  std::memset(pointer(address), kPoison, std::min(bytes, kPoisonBytes));
  return address;
}

void Memory::retire(Address address, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  const auto found = ranges_.find(address);
  if (found == ranges_.end() || found->second.device == kAnyDevice || found->second.retiredOn) {
    throw invalid("Only a live allocation can be freed.");
  }
  retiredBytes_[{found->second.device, stream}] += found->second.bytes;
  found->second.retiredOn = stream;
}

void Memory::unretire(Range& range) {
  const auto retired = retiredBytes_.find({range.device, range.retiredOn});
  if ((retired->second -= range.bytes) == 0) retiredBytes_.erase(retired);
  range.retiredOn = nullptr;
}

void Memory::restore(Address address) {
  const std::lock_guard lock(mutex_);
  unretire(ranges_.at(address));
}

void Memory::release(Address address) {
  const std::lock_guard lock(mutex_);
  Range& range = ranges_.at(address);
  unretire(range);
  usedBytes_[range.device] -= range.bytes;
  heap_.give(address, range.bytes);
  ranges_.erase(address);
}

void Memory::addVariable(int device, const Variable& variable) {
  const std::lock_guard lock(mutex_);
  ranges_[variable.address] = {variable.bytes, device};
}

void Memory::removeVariable(const Variable& variable) {
  const std::lock_guard lock(mutex_);
  ranges_.erase(variable.address);
}

void Memory::adopt(Address address, std::size_t bytes) {
  const Address page = address - address % sysconf(_SC_PAGESIZE);
  // This does nothing but fail for a page that is not mapped.
  if (msync(pointer(page), address - page + bytes, MS_ASYNC) != 0) {
    throw Error(code::kRange,
                "adopt() was given a range that is not in the host's memory. Check the address, the "
                "length, and that the current device is the memory's.");
  }
  const std::lock_guard lock(mutex_);
  adopted_.emplace(address, bytes);
}

void Memory::disown(Address address, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  adopted_.erase(adopted_.find({address, bytes}));
}

void Memory::registerHost(Address address, std::size_t bytes) {
  if (!address || bytes == 0 || address + bytes < address) throw invalid("An empty range cannot be page-locked.");
  const std::lock_guard lock(mutex_);
  if (overlaps(address, bytes)) {
    throw Error(code::kDriver, "Part of this memory is already page-locked.",
                "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED");
  }
  ranges_[address] = {bytes, kAnyDevice};
}

void Memory::unregisterHost(Address address) {
  const std::lock_guard lock(mutex_);
  const auto found = ranges_.find(address);
  if (found == ranges_.end() || found->second.device != kAnyDevice) {
    throw Error(code::kDriver, "No page-locked range starts here.", "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED");
  }
  ranges_.erase(found);
}

bool Memory::isRegistered(Address address) {
  const std::lock_guard lock(mutex_);
  const auto found = find(address);
  return found != ranges_.end() && found->second.device == kAnyDevice;
}

void Memory::check(const char* what, Address address, std::size_t bytes, int device) {
  const std::lock_guard lock(mutex_);
  const auto found = find(address);
  if (found == ranges_.end() || found->second.retiredOn || bytes > found->first + found->second.bytes - address) {
    for (auto range = adopted_.upper_bound({address, SIZE_MAX}); range != adopted_.begin();) {
      const auto [start, size] = *--range;
      if (address - start < size && bytes <= start + size - address) return;
    }
    throw invalid(std::string(what) + " does not lie within one live allocation or one page-locked range.");
  }
  const int owner = found->second.device;
  if (device != kAnyDevice && owner != kAnyDevice && owner != device) {
    throw invalid(std::string(what) + " is on cpu:" + std::to_string(owner) + ", not on the stream's device.");
  }
}

// The system may hand out addresses whose earlier owner, an ended thread, is still registered there.
Address Memory::takeUnregistered(std::size_t bytes) {
  std::vector<Address> passedOver;
  Address address = 0;
  while ((address = heap_.take(bytes)) && overlaps(address, bytes)) passedOver.push_back(address);
  for (const Address unused : passedOver) heap_.give(unused, bytes);
  return address;
}

bool Memory::overlaps(Address address, std::size_t bytes) {
  const auto next = ranges_.lower_bound(address);
  return find(address) != ranges_.end() || (next != ranges_.end() && next->first - address < bytes);
}

Memory::Ranges::iterator Memory::find(Address address) {
  auto range = ranges_.upper_bound(address);
  if (range == ranges_.begin()) return ranges_.end();
  --range;
  return address - range->first < range->second.bytes ? range : ranges_.end();
}

}  // namespace pinring::cpu
