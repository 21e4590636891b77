// The CPU device's threads, and the sharing of one operation among the free cores.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <functional>

#include "cpu/guard.h"
#include "cpu/machine.h"

namespace pinring::cpu {

// Starts a detached, guarded thread that takes no asynchronous signal. `name` is a literal of up to 15 characters.
void startThread(const char* name, std::function<void()> body);

// Whether `ready` came true within a time that is short beside sleeping and being woken.
template <class Ready>
bool spinUntil(Ready ready) {
  constexpr std::int64_t kSpinNs = 30'000;
  if (ready()) return true;
  for (const std::int64_t end = nowNs() + kSpinNs; nowNs() < end;) {
    sched_yield();
    if (ready()) return true;
  }
  return false;
}

using RunItems = std::function<Outcome(std::uint64_t begin, std::uint64_t end)>;

struct Spread {
  Outcome outcome;
  double itemNs;  // as measured, for the next estimate
};

// Runs items 0 to count - 1 on the calling thread, and on free cores if there is enough work to pay for waking them.
// It ends early on a fault, or once `halted` is set. `itemNs` is an estimate, and may be far off.
Spread spread(std::uint64_t count, double itemNs, const std::atomic<bool>& halted, const RunItems&);

}  // namespace pinring::cpu
