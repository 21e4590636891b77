#pragma once

#include "core/memops/parking.h"
#include "core/monitor.h"
#include "core/staging.h"
#include "core/stream_pool.h"

namespace pinring {

enum class Family { kCpu, kCuda };

Backend& backendOf(Family);

// A GPU takes work from this many queues. Streams share them, and work in a queue waits for all that is ahead of it.
std::size_t hardwareQueueCount();

// Tests set this, before the first device opens, to wrap each driver in the inspector.
inline std::unique_ptr<Driver> (*wrapDriver)(std::unique_ptr<Driver>) = [](std::unique_ptr<Driver> it) { return it; };

// A GPU or a CPU device that has been opened. All threads share it, and it lives until the process ends.
class Device {
  const std::unique_ptr<Driver> driver_;
  const StreamHandle service_;
  std::mutex eventMutex_;
  std::vector<EventHandle> events_[2];

 public:
  // The first call for a device starts its driver, which takes a few tenths of a second on a GPU.
  static Device& open(Family, int ordinal);
  static std::vector<Device*> allOpen();

  const Family family;
  const int ordinal;
  const DeviceInfo info;
  DriverLockGate gate;
  std::mutex loading;  // held while a kernel loads, which has to wait for the running kernels
  Parking parking;
  StreamPool streams;
  Staging staging;
  // A GPU buffers what kernels print. These count the launches that may print, and those whose text has been shown.
  std::atomic<std::uint64_t> printsLaunched{0}, printsShown{0};
  std::atomic<int> pendingFrees{0};
  // Set once JavaScript may know a raw address. From then on a launch may use memory that it does not name, so graphs
  // keep their chunks in order.
  std::atomic<bool> hasGivenAddresses{false};

  std::string name() const { return (family == Family::kCuda ? "cuda:" : "cpu:") + std::to_string(ordinal); }
  Driver& driver() { return *driver_; }
  // A stream for pinring's own frees, and for Parking::rescue(). It never waits for anything, so they always run.
  StreamHandle service() const { return service_; }
  void checkFault() { driver_->isIdle(service_); }
  bool hasFaulted() noexcept;

  EventHandle takeEvent(bool timed);
  void returnEvent(EventHandle, bool timed) noexcept;

  // Returns a point for each stream that has unfinished work or an untold failure.
  std::vector<PointPtr> pointsOfBusyStreams();
  // Shows what kernels have printed. It may block, and does nothing while a stream is parked.
  void flushOutput();

 private:
  Device(Family, int ordinal, DeviceInfo);
};

// Runs `chore` on a thread of its own, at a time when no stream of `devices` is parked. Use it for driver calls that
// wait for the whole device. Such a call holds up every stream, so the work that is queued now may finish first.
void whenUnparked(std::vector<Device*> devices, std::function<void()> chore);

}  // namespace pinring
