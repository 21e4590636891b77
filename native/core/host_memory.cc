#include "core/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "core/device.h"

namespace pinring {
namespace {

using namespace std::chrono_literals;

// Pages that the driver refused to unlock.
struct Stuck {
  Device* device;
  std::uint8_t* host;
  std::size_t bytes;
};

struct PinRegistry {
  std::mutex mutex;
  std::vector<Stuck> stuck;
  std::map<const std::uint8_t*, std::shared_ptr<HostMemory>> byStart;

  std::shared_ptr<HostMemory> overlapping(const std::uint8_t* start, std::size_t bytes) {
    auto after = byStart.lower_bound(start + bytes);
    if (after == byStart.begin()) return nullptr;
    auto& memory = std::prev(after)->second;
    return memory->host + memory->bytes > start ? memory : nullptr;
  }
}& pins = *new PinRegistry;

// Tries again to unlock the stuck ranges that overlap a new one. The old registration cannot be reused, because other
// pages may lie at those addresses by now.
void undoStuck(Family family, const std::uint8_t* host, std::size_t bytes) {
  auto isInTheWay = [&](const Stuck& it) {
    return it.device->family == family && it.host < host + bytes && host < it.host + it.bytes;
  };
  for (;;) {
    std::unique_lock lock(pins.mutex);
    auto found = std::find_if(pins.stuck.begin(), pins.stuck.end(), isInTheWay);
    if (found == pins.stuck.end()) return;
    const Stuck stuck = *found;
    pins.stuck.erase(found);
    lock.unlock();
    try {
      auto reservation = stuck.device->parking.reserve("Undoing an earlier pin of these addresses");
      stuck.device->driver().unregisterHost(stuck.host);
    } catch (const Error&) {
      lock.lock();
      pins.stuck.push_back(stuck);
      throw;
    }
  }
}

void adviseWholePages(std::uint8_t* start, std::size_t bytes, int advice) {
  std::uintptr_t page = sysconf(_SC_PAGESIZE), at = reinterpret_cast<std::uintptr_t>(start);
  std::uintptr_t begin = (at + page - 1) / page * page, end = (at + bytes) / page * page;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

}  // namespace

std::shared_ptr<HostMemory> HostMemory::hold(void* host, std::size_t bytes) {
  startMonitor();
  for (Backoff backoff;; backoff.pause()) {
    std::unique_lock lock(pins.mutex);
    auto memory = pins.overlapping(static_cast<std::uint8_t*>(host), bytes);
    if (!memory) {
      memory = std::make_shared<HostMemory>(host, bytes);
      pins.byStart[memory->host] = memory;
    }
    if (memory->host == host && memory->bytes == bytes && !memory->leaving_ && !memory->orphaned_) {
      if (memory->holders_++ == 0) memory->epoch_++;
      std::lock_guard reviving(memory->mutex_);
      memory->retired_ = false;
      return memory;
    }
    if (memory->holders_ > 0) throw Error(code::kRange, "This buffer has grown since it was pinned. Unpin it first.");
    if (backoff.elapsed() > 500ms) {
      throw Error(code::kWouldDeadlock,
                  "These addresses cannot be pinned until an earlier pin is undone, which waits for a parked or busy "
                  "stream. Try again when the device is idle.");
    }
  }
}

std::shared_ptr<HostMemory> HostMemory::find(const void* host, std::size_t bytes) {
  auto* start = static_cast<const std::uint8_t*>(host);
  std::lock_guard lock(pins.mutex);
  auto memory = pins.overlapping(start, bytes);
  bool contains =
      memory && memory->holders_ > 0 && memory->host <= start && start + bytes <= memory->host + memory->bytes;
  return contains ? memory : nullptr;
}

void HostMemory::populate() {
  adviseWholePages(host, bytes, MADV_HUGEPAGE);
  constexpr std::size_t kSmallestPage = 4096;
  for (std::size_t at = 0; at < bytes && !isStopping(); at += kSmallestPage) {
    __atomic_fetch_or(host + at, 0, __ATOMIC_RELAXED);
  }
}

Address HostMemory::addressOn(Device& device) {
  auto& registered = registeredWith_[static_cast<int>(device.family)];
  if (!registered) {
    std::lock_guard lock(registering_);
    if (unregistered_) throw Error(code::kDisposed, "Another thread has just unpinned this memory.");
    if (!registered) {
      DriverLockGate::Shut shut(device.gate);
      undoStuck(device.family, host, bytes);
      device.driver().registerHost(host, bytes);
      registered = &device;
      // Keep these pages out of child processes. A fork, as in child_process, would copy every locked page. On an old
      // Linux it could even leave the device with the child's page.
      adviseWholePages(host, bytes, MADV_DONTFORK);
    }
  }
  if (auto address = device.driver().mapHost(host)) return *address;
  throw Error(code::kDriver, "The driver of " + device.name() + " does not count pinned memory as page-locked.");
}

std::shared_ptr<HostMemory::Release> HostMemory::release(bool discard, std::function<void()> done) {
  auto progress = std::make_shared<Release>();
  auto finish = [progress, done = std::move(done)] {
    progress->unused = progress->finished = true;
    done();
  };
  std::unique_lock lock(pins.mutex);
  if (--holders_ > 0) {
    lock.unlock();
    finish();
    return progress;
  }
  std::uint64_t epoch = epoch_;
  std::unique_lock retiring(mutex_);
  lock.unlock();
  retired_ = true;
  Fence uses = fence();
  retiring.unlock();

  watch([self = shared_from_this(), uses, progress, finish, epoch, discard]() mutable {
    if (!uses.isClear()) return false;
    progress->unused = true;
    std::vector<Device*> stalled;
    for (Device* device : Device::allOpen()) {
      if (self->registeredWith_[static_cast<int>(device->family)]) stalled.push_back(device);
    }
    whenUnparked(stalled, [self, progress, finish, epoch, discard] {
      progress->stillLocked = !self->unregister(epoch, discard);
      finish();
    });
    return true;
  });
  return progress;
}

bool HostMemory::unregister(std::uint64_t epoch, bool discard) {
  {
    std::lock_guard lock(pins.mutex);
    if (epoch != epoch_) return true;
    leaving_ = true;
  }
  std::unique_lock registering(registering_);
  unregistered_ = true;
  for (auto& registered : registeredWith_) {
    for (int attempt = 0; attempt < 2 && registered; attempt++) {
      try {
        registered.load()->driver().unregisterHost(host);
        registered = nullptr;
      } catch (const Error&) {
        // No caller is left to tell. The range is noted as stuck below.
      }
    }
  }
  registering.unlock();
  // Hold the mutex while advising, so that orphan() cannot let the bytes be freed in the meantime.
  std::lock_guard lock(pins.mutex);
  bool isUnlocked = true;
  for (Device* device : registeredWith_) {
    if (!device) continue;
    pins.stuck.push_back({device, host, bytes});
    isUnlocked = false;
  }
  if (!orphaned_) adviseWholePages(host, bytes, MADV_DOFORK);
  if (discard && isUnlocked && !orphaned_) adviseWholePages(host, bytes, MADV_DONTNEED);
  pins.byStart.erase(host);
  return isUnlocked;
}

void HostMemory::orphan() {
  std::lock_guard lock(pins.mutex);
  if (holders_ > 0) return;
  orphaned_ = true;
  adviseWholePages(host, bytes, MADV_DOFORK);
}

}  // namespace pinring
