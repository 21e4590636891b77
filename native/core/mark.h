#pragma once

#include <atomic>
#include <memory>

#include "driver.h"

namespace pinring {

class Device;
class Stream;

// The error of an operation that failed after its call had returned. It follows the stream's order, and that of the
// streams that wait for it, until one promise has rejected with it.
struct Failure {
  explicit Failure(Error cause) : error(std::move(cause)) {}
  const Error error;
  std::atomic<bool> reported{false};
};

// A place in a stream's order: an event that may not have reached the driver yet. Any thread.
class Mark {
 public:
  Mark(Stream&, bool timed);
  ~Mark();
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;

  Stream& stream;
  std::uint64_t position = 0;  // set by the stream before the mark is shared

  bool isRecorded() const { return state_.load(std::memory_order_acquire) != kQueued; }
  // Throws after a device fault.
  bool isDone();
  // Done, or never will be because the device has faulted.
  bool isSettled() noexcept;
  // Not for JavaScript threads.
  void await();
  // Throws the failure that came before this mark, if nobody has been told of it.
  void report();

  // These are valid once it is recorded.
  EventHandle event() const { return event_; }
  const std::shared_ptr<Failure>& failure() const { return failure_; }
  bool isBehindPark() const { return behindPark_; }

  // Only for whoever is feeding the stream to the driver.
  void record(StreamHandle);
  // In place of a record that the driver refused: waits until the stream is idle.
  void finishWithoutEvent(StreamHandle) noexcept;

 private:
  enum State { kQueued, kRecorded, kDone };
  const bool timed_;
  const EventHandle event_;
  std::atomic<State> state_{kQueued};
  std::shared_ptr<Failure> failure_;
  bool behindPark_ = false;
};

using MarkPtr = std::shared_ptr<Mark>;

}  // namespace pinring
