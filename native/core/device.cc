#include "core/device.h"

#include <algorithm>
#include <cstdlib>
#include <list>

#include "core/exit.h"

namespace pinring {
namespace {

constexpr std::size_t kMaxSpareEvents = 4096;

struct Registry {
  std::mutex opening[2], mutex;
  std::vector<Device*> devices;
}& registry = *new Registry;

Device* findOpen(Family family, int ordinal) {
  for (Device* device : Device::allOpen()) {
    if (device->family == family && device->ordinal == ordinal) return device;
  }
  return nullptr;
}

}  // namespace

Backend& backendOf(Family family) { return family == Family::kCuda ? cudaBackend() : cpuBackend(); }

std::size_t hardwareQueueCount() {
  static const int count = [] {
    const char* text = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    int asked = text ? std::atoi(text) : 0;
    return asked > 0 ? std::min(asked, 32) : 8;
  }();
  return count;
}

Device::Device(Family of, int number, DeviceInfo described)
    : driver_(wrapDriver(backendOf(of).open(number))),
      service_(driver_->createStream(Priority::kHigh, false)),
      family(of),
      ordinal(number),
      info(std::move(described)),
      streams(*this),
      staging(*this) {}

Device& Device::open(Family family, int ordinal) {
  if (Device* device = findOpen(family, ordinal)) return *device;
  std::lock_guard opening(registry.opening[static_cast<int>(family)]);
  if (Device* device = findOpen(family, ordinal)) return *device;
  auto list = backendOf(family).devices();
  if (ordinal < 0 || ordinal >= static_cast<int>(list.size())) throw Error(code::kUnavailable, "No such device.");
  startMonitor();
  auto* device = new Device(family, ordinal, list[ordinal]);
  hookExit();
  std::lock_guard lock(registry.mutex);
  registry.devices.push_back(device);
  return *device;
}

std::vector<Device*> Device::allOpen() {
  std::lock_guard lock(registry.mutex);
  return registry.devices;
}

bool Device::hasFaulted() noexcept {
  try {
    checkFault();
    return false;
  } catch (const Error& error) {
    return error.is(code::kFault);
  }
}

EventHandle Device::takeEvent(bool timed) {
  std::unique_lock lock(eventMutex_);
  auto& spare = events_[timed];
  if (spare.empty()) {
    lock.unlock();
    return driver_->createEvent(timed);
  }
  EventHandle event = spare.back();
  spare.pop_back();
  return event;
}

void Device::returnEvent(EventHandle event, bool timed) noexcept {
  std::lock_guard lock(eventMutex_);
  try {
    if (events_[timed].size() >= kMaxSpareEvents) return driver_->destroyEvent(event);
  } catch (const Error&) {
    // The driver refused, so keep the event as one more spare.
  }
  events_[timed].push_back(event);
}

std::vector<PointPtr> Device::pointsOfBusyStreams() {
  std::vector<PointPtr> points;
  for (Stream* stream : streams.inUse()) {
    if (stream->isIdle() && !stream->failure()) continue;
    // Reuse a point if there is one. A new point on the legacy stream would make every blocking stream wait for one
    // that is parked.
    if (PointPtr point = stream->pointAt(stream->position())) points.push_back(std::move(point));
  }
  return points;
}

void Device::flushOutput() {
  auto reservation = parking.tryReserve();
  if (!reservation) return;
  std::uint64_t launched = printsLaunched;
  auto busy = streams.inUse();
  bool allDone = std::all_of(busy.begin(), busy.end(), [](Stream* stream) { return stream->isIdle(); });
  DriverLockGate::Shut shut(gate);
  driver_->flushOutput();
  if (allDone) printsShown = launched;
}

void whenUnparked(std::vector<Device*> devices, std::function<void()> chore) {
  std::optional<std::vector<PointPtr>> queued;
  watch([devices = std::move(devices), chore = std::move(chore), queued]() mutable {
    try {
      if (!queued) {
        queued.emplace();
        for (Device* device : devices) {
          for (auto& point : device->pointsOfBusyStreams()) queued->push_back(point);
        }
      }
      if (!std::all_of(queued->begin(), queued->end(), [](auto& point) { return point->isSettled(); })) return false;
      std::vector<Parking::Reservation> reservations;
      for (Device* device : devices) {
        if (!reservations.emplace_back(device->parking.tryReserve())) return false;
      }
      spawn("pinring chore", [devices, chore, reservations] {
        std::list<DriverLockGate::Shut> shut;
        for (Device* device : devices) shut.emplace_back(device->gate);
        chore();
      });
      return true;
    } catch (const Error&) {
      return false;
    }
  });
}

}  // namespace pinring
