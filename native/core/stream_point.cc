#include "core/stream_point.h"

#include "core/device.h"

namespace pinring {

void Failure::tell() {
  Moment never = kNever;
  toldAt_.compare_exchange_strong(never, ++told_);
  throw error;
}

StreamPoint::StreamPoint(Stream& on, bool timed) : stream(on), timed_(timed), event_(on.device.takeEvent(timed)) {}

StreamPoint::~StreamPoint() { stream.device.returnEvent(event_, timed_); }

bool StreamPoint::isDone() {
  State state = state_.load(std::memory_order_acquire);
  if (state == kDone) return true;
  if (state == kQueued) {
    stream.device.checkFault();
    return false;
  }
  if (!stream.device.driver().isDone(event_)) return false;
  state_.store(kDone, std::memory_order_release);
  return true;
}

bool StreamPoint::isSettled() noexcept {
  try {
    return isDone();
  } catch (const Error& error) {
    return error.is(code::kFault);
  }
}

void StreamPoint::await() {
  for (Backoff backoff; !isSettled();) backoff.pause();
  isDone();
}

void StreamPoint::record(StreamHandle handle) {
  failure_ = stream.latestFailure();
  behindPark_ = stream.device.parking.isParked(stream);
  stream.device.driver().record(event_, handle);
  state_.store(kRecorded, std::memory_order_release);
}

bool awaitIdle(Device& device, StreamHandle stream) noexcept {
  for (Backoff backoff;;) {
    try {
      if (device.driver().isIdle(stream)) return true;
      backoff.pause();
    } catch (const Error& error) {
      if (error.is(code::kFault) || isStopping()) return false;
    }
  }
}

void StreamPoint::finishWithoutEvent(StreamHandle handle) noexcept {
  if (handle && !awaitIdle(stream.device, handle)) return;
  failure_ = stream.latestFailure();
  state_.store(kDone, std::memory_order_release);
}

}  // namespace pinring
