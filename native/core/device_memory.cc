#include "core/device_memory.h"

#include <algorithm>

#include "core/device.h"

namespace pinring {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kKeepBytes = 256 << 20;
constexpr std::size_t kMinBytes = 8;

std::atomic<std::size_t> freedBytes{0};

}  // namespace

void trimLater(std::size_t bytes) {
  std::size_t before = freedBytes.fetch_add(bytes);
  if (before >= kKeepBytes || before + bytes < kKeepBytes) return;
  watch([seen = before, since = Clock::now()]() mutable {
    if (std::size_t now = freedBytes; now != seen) {
      seen = now;
      since = Clock::now();
    }
    if (Clock::now() - since < 500ms) return false;
    freedBytes = 0;
    for (Device* device : Device::allOpen()) {
      whenUnparked({device}, [device] {
        try {
          device->driver().trimMemory(kKeepBytes);
        } catch (const Error&) {
          // The memory stays in the pool.
        }
      });
    }
    return true;
  });
}

void freeAfter(Device& device, Address at, Fence uses) {
  device.pendingFrees++;
  watch([on = &device, at, uses = std::move(uses)]() mutable {
    if (!uses.isPassed()) return false;
    try {
      DriverLockGate::Pass pass(on->gate);
      if (!pass) return false;
      // If another device that used the memory has faulted, nothing tells when its use ends. Leak the memory then.
      if (!uses.sawFault()) on->driver().free(at, on->service());
    } catch (const Error& error) {
      if (!error.is(code::kFault)) return false;
    }
    on->pendingFrees--;
    return true;
  });
}

DeviceMemory::DeviceMemory(Stream& stream, std::size_t size)
    : Memory(size), device(stream.device), address(stream.allocate(std::max(size, kMinBytes))) {
  uses_.push_back({&stream, stream.generation()});
  uses_.back().held = true;  // until the position of the first contents is known
}

DeviceMemory::DeviceMemory(Device& on, const Variable& variable, std::shared_ptr<const Module> module)
    : Memory(variable.bytes), device(on), address(variable.address), module_(std::move(module)) {}

std::shared_ptr<DeviceMemory> DeviceMemory::create(Stream& stream, std::size_t bytes,
                                                   const std::function<void(Address)>& initialize) {
  auto memory = std::make_shared<DeviceMemory>(stream, bytes);
  Use uses[] = {{memory, Access::kWrite}};
  {
    Ordered ordered(stream, uses);
    if (bytes > 0) initialize(memory->address);
    memory->created_ = stream.addPoint();
  }
  memory->uses_.front().held = false;
  return memory;
}

void DeviceMemory::markCreated(PointPtr point) {
  uses_.front().last = point->position;
  uses_.front().held = false;
  created_ = std::move(point);
}

// The memory counts as watched, since it may be host memory that the job polls.
DeviceMemory::DeviceMemory(Stream& stream, Address foreign, std::size_t size)
    : Memory(foreign % abi::ALLOCATION_ALIGNMENT + size, true),
      device(stream.device),
      address(foreign - foreign % abi::ALLOCATION_ALIGNMENT),
      foreign_(foreign) {
  if (size > 0) device.driver().adopt(foreign, size);
  device.hasGivenAddresses = true;  // it may overlap any other array
}

std::shared_ptr<DeviceMemory> DeviceMemory::adopt(Stream& stream, Address foreign, std::size_t bytes) {
  auto memory = std::make_shared<DeviceMemory>(stream, foreign, bytes);
  memory->created_ = stream.addPoint();
  Use uses[] = {{memory, Access::kWrite}};
  noteUses(stream, uses);
  return memory;
}

DeviceMemory::~DeviceMemory() {
  if (foreign_) {
    Fence uses = fence();
    // Disown the range only after its work is done. The CPU device checks addresses when the driver gets the work,
    // which may still be in a backlog.
    watch([uses, &driver = device.driver(), start = *foreign_, size = address + bytes - *foreign_]() mutable {
      if (!uses.isPassed()) return false;
      if (size > 0) driver.disown(start, size);
      return true;
    });
    if (onRetired) onRetired(uses);
    return;
  }
  if (module_) return;
  Device* on = &device;
  Address at = address;
  trimLater(bytes);

  // If only one stream has used the memory, queue the free on it. That stream's next allocation can then reuse the
  // memory at once, since the new work will run after the old.
  if (uses_.size() == 1 && !uses_[0].word && &uses_[0].stream->device == on) {
    Stream& stream = *uses_[0].stream;
    try {
      if (uses_[0].generation == stream.generation()) {
        Command free = external(1, [on, at](StreamHandle handle) { on->driver().free(at, handle); });
        free.when = Command::When::kNowOrNever;
        if (stream.enqueue(free)) return;
      }
    } catch (const Error&) {
      // The monitor frees it instead, below.
    }
  }

  freeAfter(device, address, fence());
}

Address DeviceMemory::addressOn(Device& user) {
  if (&user == &device) return address;
  throw Error(code::kType, "An array on " + device.name() + " cannot be reached from " + user.name() +
                               ". Copy it there with write(), or use a task on its own device.");
}

void DeviceMemory::awaitFrees(Device& device) {
  auto points = device.pointsOfBusyStreams();
  auto isDrained = [&] {
    return device.pendingFrees == 0 && device.driver().isIdle(device.service()) &&
           std::all_of(points.begin(), points.end(), [](auto& point) { return point->isSettled(); });
  };
  auto reservation = device.parking.tryReserve();
  bool drained = false;
  for (Backoff backoff; !(drained = isDrained()) && backoff.elapsed() < (reservation ? 2s : 50ms);) backoff.pause();
  // A trim waits for all work in the driver, so skip it if any still runs. A stream whose helper holds back a wait on a
  // word never drains, but it has nothing in the driver and does not count.
  auto isRunning = [&](Stream* stream) { return stream->handle() && !device.driver().isIdle(stream->handle()); };
  auto streams = device.streams.inUse();
  if (!reservation || (!drained && std::any_of(streams.begin(), streams.end(), isRunning))) return;
  DriverLockGate::Shut shut(device.gate);
  device.driver().trimMemory(0);
}

}  // namespace pinring
