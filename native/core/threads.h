// Starts pinring's own threads, and paces their waiting. Any thread may call these.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace pinring {

using Clock = std::chrono::steady_clock;

// True once the process has begun to exit. Every native wait checks it, and ends.
bool isStopping();
void beginStopping();

// Runs `body`, which must not throw, on a new thread.
void spawn(const char* name, std::function<void()> body);
// How many such threads are still running. The process waits for them before it exits.
int runningThreads();
// The same, for a thread that may sleep through the exit. The caller joins it.
std::thread startThread(const char* name, std::function<void()> body);

// Paces a polling loop. It polls quickly at first. Then it pauses for an eighth of the time waited so far, and for a
// millisecond at most. With many threads the longest pause grows.
class Backoff {
 public:
  // Throws once the process is exiting.
  void pause();
  Clock::duration nextPause() const;
  Clock::duration elapsed() const { return Clock::now() - start_; }

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace pinring
