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
  explicit IdleThreads(std::chrono::milliseconds linger) : linger_(linger) {}

  // False if no thread is waiting. The caller then starts one, which runs `work` and then calls serve().
  bool give(const std::function<void()>& work) {
    std::unique_lock lock(mutex_);
    if (given_.size() >= waiting_) return false;
    given_.push_back(work);
    lock.unlock();
    changed_.notify_one();
    return true;
  }

  // Runs what it is given, until nothing has come for a while.
  void serve() {
    while (auto work = take()) work();
  }

 private:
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

  const std::chrono::milliseconds linger_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> given_;  // never more than there are threads waiting
  std::size_t waiting_ = 0;
};

}  // namespace pinring
