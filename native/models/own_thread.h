#pragma once

#include <condition_variable>
#include <future>
#include <mutex>

#include "core/threads.h"

namespace pinring {

// One thread that lives as long as this object, for a library that keeps state in its caller's thread.
class OwnThread {
 public:
  explicit OwnThread(const char* name) : thread_(startThread(name, [this] { serve(); })) {}
  ~OwnThread() {
    give(Work());
    thread_.join();
  }

  // Blocks until `work` has run there, and throws what it threw. One caller at a time.
  void run(const std::function<void()>& work) {
    Work task(std::cref(work));
    auto done = task.get_future();
    give(std::move(task));
    done.get();
  }

 private:
  using Work = std::packaged_task<void()>;  // an empty one ends the thread

  void give(Work work) {
    std::lock_guard lock(mutex_);
    next_ = std::move(work);
    hasNext_ = true;
    changed_.notify_one();
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return hasNext_; });
      hasNext_ = false;
      Work work = std::move(next_);
      lock.unlock();
      if (!work.valid()) return;
      work();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Work next_;
  bool hasNext_ = false;
  std::thread thread_;
};

}  // namespace pinring
