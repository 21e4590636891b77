#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "driver.h"

namespace pinring {

class Device;
class Stream;

// The error of an operation that failed after its call had returned. It passes to the stream's later points, and to the
// streams that wait for those. There it rejects every promise that was made before JavaScript was first told of it.
// Later promises succeed, so the stream can be used again.
class Failure {
 public:
  // A logical time, which advances each time that JavaScript is told of a failure.
  using Moment = std::uint64_t;
  static Moment now() { return told_; }

  explicit Failure(Error cause) : error(std::move(cause)) {}

  const Error error;

  Moment toldAt() const { return toldAt_; }
  bool isTold() const { return toldAt_ != kNever; }
  bool wasNewsAt(Moment moment) const { return moment < toldAt_; }
  // Marks the failure as told, and throws its error. Call it only on a JavaScript thread.
  [[noreturn]] void tell();

 private:
  static constexpr Moment kNever = UINT64_MAX;
  static inline std::atomic<Moment> told_{0};
  std::atomic<Moment> toldAt_{kNever};
};

// A point is a marker in a stream, and is done when all the work before it is. It wraps the driver's event, which does
// the same job, but a point also exists while it still waits in the backlog. Any thread may call these methods.
class StreamPoint {
 public:
  StreamPoint(Stream&, bool timed);
  ~StreamPoint();
  StreamPoint(const StreamPoint&) = delete;
  StreamPoint& operator=(const StreamPoint&) = delete;

  Stream& stream;
  std::uint64_t position = 0, entries = 0;  // set by the stream before the point is shared

  bool isRecorded() const { return state_.load(std::memory_order_acquire) != kQueued; }
  // Throws after a device fault, such as a kernel's access to a bad address.
  bool isDone();
  // True if the point is done, or never will be because the device has faulted.
  bool isSettled() noexcept;
  // Blocks until the point is done, so a JavaScript thread must not call it.
  void await();

  // The next three are valid only once isRecorded() is true.
  EventHandle event() const { return event_; }
  // The failure that came before this point, unless JavaScript had already been told of it at `moment`.
  std::shared_ptr<Failure> failureAt(Failure::Moment moment) const {
    return failure_ && failure_->wasNewsAt(moment) ? failure_ : nullptr;
  }
  bool isBehindPark() const { return behindPark_; }

  // Puts the event into the driver's stream. Only the thread that is feeding that stream to the driver may call it.
  void record(StreamHandle);
  // For when the driver refused record(). Blocks until the stream is idle, and then marks the point as done.
  void finishWithoutEvent(StreamHandle) noexcept;

 private:
  enum State { kQueued, kRecorded, kDone };
  const bool timed_;
  const EventHandle event_;
  std::atomic<State> state_{kQueued};
  std::shared_ptr<Failure> failure_;
  bool behindPark_ = false;
};

using PointPtr = std::shared_ptr<StreamPoint>;

// Blocks until the driver's stream is idle. Returns false if it never will be, after a fault or at exit.
bool awaitIdle(Device&, StreamHandle) noexcept;

}  // namespace pinring
