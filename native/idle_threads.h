#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace pinring {

// Threads that have finished one stream's work and wait a little for another's. A stream has a thread only while it
// has work, so thousands of short tasks start few threads, and an idle process keeps none. Any thread.
class IdleThreads {
 public:
  using Start = void (*)(const char* name, std::function<void()> body);

  // Its threads refer to it, so it is never destroyed.
  IdleThreads(Start start, const char* name, std::chrono::milliseconds linger)
      : start_(start), name_(name), linger_(linger) {}

  // Runs `work` on a thread that waits, or else on a new one.
  void run(const std::function<void()>& work) {
    if (give(work)) return;
    start_(name_, [this, work] {
      work();
      while (auto next = take()) next();
    });
  }

 private:
  bool give(const std::function<void()>& work) {
    std::unique_lock lock(mutex_);
    if (given_.size() >= waiting_) return false;
    given_.push_back(work);
    lock.unlock();
    changed_.notify_one();
    return true;
  }

  // Null if nothing has come for a while.
  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    waiting_++;
    changed_.wait_for(lock, linger_, [this] { return !given_.empty(); });
    waiting_--;
    if (given_.empty()) return nullptr;
    auto work = std::move(given_.front());
    given_.pop_front();
    return work;
  }

  const Start start_;
  const char* const name_;
  const std::chrono::milliseconds linger_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> given_;  // never more than there are threads waiting
  std::size_t waiting_ = 0;
};

}  // namespace pinring
