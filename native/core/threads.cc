#include "core/threads.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "error.h"

namespace pinring {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> stopping{false};
std::atomic<int> threadCount{0};  // only Backoff reads it

// This is never destroyed, like every global here, because threads may still use it while the process exits.
struct Threads {
  std::mutex mutex;
  std::list<std::thread> running, finished;
}& threads = *new Threads;

void joinFinished() {
  std::list<std::thread> finished;
  {
    std::lock_guard lock(threads.mutex);
    finished.swap(threads.finished);
  }
  for (auto& thread : finished) thread.join();
}

}  // namespace

bool isStopping() { return stopping.load(std::memory_order_relaxed); }

void beginStopping() { stopping = true; }

std::thread startThread(const char* name, std::function<void()> body) {
  try {
    return std::thread([name, body = std::move(body)] {
      sigset_t signals;
      sigfillset(&signals);
      for (int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&signals, own);
      pthread_sigmask(SIG_SETMASK, &signals, nullptr);
      pthread_setname_np(pthread_self(), name);
      prctl(PR_SET_TIMERSLACK, 1000);  // by default Linux may add 50 us to every pause
      body();
    });
  } catch (const std::system_error& error) {
    throw outOfThreads(error.what());
  }
}

void spawn(const char* name, std::function<void()> body) {
  joinFinished();
  std::lock_guard lock(threads.mutex);
  auto self = threads.running.emplace(threads.running.end());
  try {
    *self = startThread(name, [self, body = std::move(body)]() mutable {
      threadCount++;
      body();
      threadCount--;
      body = nullptr;
      std::lock_guard ending(threads.mutex);
      threads.finished.splice(threads.finished.end(), threads.running, self);
    });
  } catch (const Error&) {
    threads.running.erase(self);
    throw;
  }
}

int runningThreads() {
  std::unique_lock lock(threads.mutex);
  auto count = static_cast<int>(threads.running.size());
  lock.unlock();
  joinFinished();
  return count;
}

Clock::duration Backoff::nextPause() const {
  auto waited = elapsed();
  // With very many threads, pause for longer. Otherwise the polling would starve the threads that do the work.
  auto crowd = threadCount.load(std::memory_order_relaxed) / 32;
  return waited < 60us && crowd == 0 ? Clock::duration::zero()
                                     : std::min<Clock::duration>(waited / 8 + 1us, 1ms * (1 + crowd));
}

void Backoff::pause() {
  if (isStopping()) throw Error(code::kClosed, "The process is exiting.");
  auto pause = nextPause();
  if (pause == pause.zero()) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace pinring
