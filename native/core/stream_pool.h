#pragma once

#include <deque>
#include <unordered_set>
#include <vector>

#include "core/stream.h"

namespace pinring {

// A device's streams. Creating one may stall, so a stock is made when the device opens. Any thread.
class StreamPool {
 public:
  struct GiveBack {
    void operator()(Stream*) const noexcept;
  };
  using Lease = std::unique_ptr<Stream, GiveBack>;

  explicit StreamPool(Device&);

  Lease take(Priority, bool blocking);
  Stream& legacy() { return legacy_; }
  // Every stream that is leased or may still have work.
  std::vector<Stream*> inUse();
  // Puts back every stream whose lease has ended and whose work is done.
  void recycle();

 private:
  std::vector<Stream*>& shelf(Priority priority, bool blocking) { return free_[static_cast<int>(priority)][blocking]; }
  Stream& add(Priority, bool blocking, StreamHandle);
  void recycleSome(std::size_t count) noexcept;

  Device& device_;
  Stream legacy_;
  std::mutex mutex_;
  std::deque<Stream> all_;
  std::vector<Stream*> free_[3][2];
  std::unordered_set<Stream*> inUse_;
  std::deque<Stream*> draining_;
};

}  // namespace pinring
