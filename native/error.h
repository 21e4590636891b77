#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace pinring {

// Reaches JavaScript as a PinringError with this code, or as a TypeError or RangeError if the code is that name.
class Error : public std::runtime_error {
 public:
  Error(const char* code, const std::string& message, std::string cudaName = {})
      : std::runtime_error(message), code_(code), cudaName_(std::move(cudaName)) {}

  const char* code() const { return code_; }
  const std::string& cudaName() const { return cudaName_; }
  bool is(const char* code) const { return std::string(code_) == code; }

 private:
  const char* code_;
  std::string cudaName_;
};

namespace code {
inline constexpr const char* kUnavailable = "DEVICE_UNAVAILABLE";
inline constexpr const char* kCompileFailed = "COMPILE_FAILED";
inline constexpr const char* kOutOfMemory = "OUT_OF_MEMORY";
inline constexpr const char* kOutOfThreads = "OUT_OF_THREADS";
inline constexpr const char* kFault = "DEVICE_FAULT";   // lasts until the process ends
inline constexpr const char* kDriver = "DRIVER_ERROR";  // one call was refused; the device still works
inline constexpr const char* kUnsupported = "UNSUPPORTED";
inline constexpr const char* kVideoFailed = "VIDEO_FAILED";
inline constexpr const char* kWouldDeadlock = "WOULD_DEADLOCK";
inline constexpr const char* kQueueFull = "QUEUE_FULL";
inline constexpr const char* kDisposed = "DISPOSED";
inline constexpr const char* kClosed = "CLOSED";
inline constexpr const char* kAborted = "ABORTED";
inline constexpr const char* kType = "TypeError";
inline constexpr const char* kRange = "RangeError";
}  // namespace code

inline Error outOfThreads(const std::string& reason) {
  return {code::kOutOfThreads, "Could not start a thread (" + reason +
                                   "). Use fewer streams, tasks and workers at once, or raise the limit on threads "
                                   "(`ulimit -u`, or the control group's pids.max)."};
}

// The exception being handled, as an Error. Call it only inside a catch block.
inline Error currentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {code::kOutOfMemory, "The host is out of memory. Use fewer or smaller slots and arrays."};
  } catch (const std::exception& error) {
    return {code::kDriver, error.what()};
  }
}

}  // namespace pinring
