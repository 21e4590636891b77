#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "driver.h"

namespace pinring {

class Device;

// Page-locked memory of pinring's own, made on demand and kept: blocks for pageable copies, and single words.
class Staging {
 public:
  static constexpr std::size_t kBlockBytes = 4 << 20;

  struct Span {
    std::uint8_t* host;
    Address address;
  };
  using Lease = std::shared_ptr<const Span>;

  explicit Staging(Device& device) : device_(device) {}

  // Waits while all blocks are out, so only for a helper thread whose stream is idle: it is sure to give it back.
  Lease takeBlock();
  // A zeroed word on a cache line of its own. Any thread.
  Lease takeWord();

 private:
  Span lockPages(std::size_t bytes);
  Lease lease(std::vector<Span>& shelf, Span);

  Device& device_;
  std::mutex mutex_;
  std::condition_variable blockReturned_;
  std::vector<Span> blocks_, words_;
  int blockCount_ = 0;
};

}  // namespace pinring
