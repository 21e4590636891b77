#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace pinring {

// Stands for one JavaScript thread in work that may outlive it. Any thread.
class Owner {
 public:
  bool isGone() const { return gone_; }

  // Runs `touch`, which uses that thread's pageable memory, unless the thread has ended and taken the memory along.
  template <class F>
  bool whileAlive(F&& touch) {
    if (gone_) return false;
    std::shared_lock lock(mutex_);
    if (gone_) return false;
    touch();
    return true;
  }

  void leave() {
    gone_ = true;
    std::unique_lock waitForTouches(mutex_);
  }

 private:
  std::atomic<bool> gone_{false};
  std::shared_mutex mutex_;
};

}  // namespace pinring
