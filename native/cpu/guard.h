// Turns what would kill the process into a fault of one device.
#pragma once

#include <optional>
#include <string>

#include "cpu/context.h"

namespace pinring::cpu {

struct Fault {
  const char* cudaName;
  std::string message;
};
using Outcome = std::optional<Fault>;

// Lets the calling thread use `guarded` while it lives. The first one installs the signal handlers, which pass on to
// the runtime's own every signal that guarded code did not cause.
class GuardedThread {
 public:
  GuardedThread();
  ~GuardedThread();
  GuardedThread(const GuardedThread&) = delete;
  GuardedThread& operator=(const GuardedThread&) = delete;

 private:
  void* signalStack_ = nullptr;
};

// Runs `function`, which may be abandoned at any point and so must own nothing and hold no lock.
Outcome guarded(void (*function)(void*), void* argument);

template <class Body>
Outcome guarded(Body body) {
  return guarded([](void* self) { (*static_cast<Body*>(self))(); }, &body);
}

// Leaves the guarded function. Every frame in between must be a kernel's or PINRING_SWITCHES. It is not marked
// [[noreturn]], on which AddressSanitizer would try to clean a stack that it does not know.
void abandon(const char* cudaName, const char* message);

}  // namespace pinring::cpu
