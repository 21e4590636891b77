// A stream is a queue of operations and, while it has any, a thread that runs them in order.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cpu/guard.h"
#include "driver.h"

namespace pinring::cpu {

// Whether a device still works. Once it is halted, its streams count their operations off without running them, which
// also frees whoever waits for those.
class Health {
 public:
  explicit Health(int ordinal) : ordinal_(ordinal) {}

  void fail(const Fault&);
  void stop() { halted_ = true; }
  void throwIfFaulted() const;
  const std::atomic<bool>& halted() const { return halted_; }
  bool isRunning() const { return running_ > 0; }

  // Runs the operation unless the device is halted. Once it is, and isRunning() has been false, nothing runs again.
  void run(const std::function<Outcome()>&);

 private:
  const int ordinal_;
  std::atomic<bool> halted_{false};
  std::atomic<const Error*> fault_{nullptr};  // the first, kept for good
  alignas(64) std::atomic<unsigned> running_{0};
};

class Stream;

// The moment when a stream has finished its first `count` operations. With no stream, it is always past.
struct Point {
  std::shared_ptr<Stream> stream;
  std::uint64_t count = 0;

  bool isPast() const;
};

struct Operation {
  std::function<Outcome()> run;  // may be empty
  std::vector<Point> after = {};
};

// Any thread may call any method but waitForWord.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  Stream(Health& health, bool blocking) : health_(health), blocking_(blocking) {}

  bool isBlocking() const { return blocking_; }
  bool hasFinished(std::uint64_t count) const { return finished_ >= count; }
  bool isIdle() const { return hasFinished(enqueued_); }
  Point end() { return {shared_from_this(), enqueued_}; }
  // Whether the stream stands at a wait that its word does not satisfy.
  bool isParked();

  // Returns how many operations the stream has been given, this one included.
  std::uint64_t enqueue(Operation);

  // Inside an operation. Gives up when the device halts.
  Outcome waitForWord(const WordOp&);

 private:
  void work();
  bool takeQueue(std::vector<Operation>& batch);
  void waitUntilFinished(std::uint64_t count);

  Health& health_;
  const bool blocking_;

  std::mutex mutex_;
  std::condition_variable progressed_;
  std::vector<Operation> queue_;
  std::optional<WordOp> parkedAt_;
  bool served_ = false;
  std::atomic<std::uint64_t> enqueued_{0};  // written under the mutex

  alignas(64) std::atomic<std::uint64_t> finished_{0};
  std::atomic<unsigned> followers_{0};  // threads of other streams, asleep on progressed_
};

inline bool Point::isPast() const { return !stream || stream->hasFinished(count); }

}  // namespace pinring::cpu
