// How a failure follows the data.
//
// A model may refuse a run long after the call that queued it has returned. So each run has a verdict, which starts out
// pending. The bytes that the run writes carry that verdict, and any operation that reads them passes it on to the
// bytes that it writes. A read by the host fails if a verdict on its bytes has failed. Other work never hears of it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "driver.h"

namespace pinring {

// Any thread may call these methods.
class Verdict {
 public:
  // One output of a run: where it went, and the size of its first dimension.
  struct Written {
    Address address;
    std::size_t bytes, rows;
  };

  // Only the first of these calls counts.
  void pass(std::vector<Written> = {});
  void fail(const Error&);

  bool isPending() const { return state_ == kPending; }
  bool hasPassed() const { return state_ == kPassed; }
  const Error* failure() const { return state_ == kFailed ? &*error_ : nullptr; }
  // Valid once it has passed.
  const std::vector<Written>& written() const { return written_; }

  // Asks the work not to start, or to stop soon.
  void cancel();
  // Calls `work`, and `stop` on the cancelling thread if cancel() comes meanwhile. Throws ABORTED if it was cancelled.
  void unlessCancelled(const std::function<void()>& work, std::function<void()> stop = nullptr);

  // Set once a read, a synchronize() or a chunk has undertaken to report a failure.
  std::atomic<bool> isClaimed{false};
  // Set by a read or a chunk alone. Whoever calls synchronize() may have nothing to do with the run.
  std::atomic<bool> isRead{false};

 private:
  enum State { kPending, kPassed, kFailed };
  std::atomic<State> state_{kPending};
  std::optional<Error> error_;
  std::vector<Written> written_;

  std::mutex mutex_;
  bool isCancelled_ = false;
  std::function<void()> stop_;
};

using VerdictPtr = std::shared_ptr<Verdict>;
using Verdicts = std::vector<VerdictPtr>;

void markRead(const Verdicts&);
// Throws the first failure among them, if there is one.
void checkVerdicts(const Verdicts&);

// The pending and failed verdicts on the bytes of one allocation. That allocation's mutex guards it.
class VerdictMap {
 public:
  bool isEmpty() const { return ranges_.empty(); }
  void collect(std::size_t offset, std::size_t bytes, Verdicts& into);
  void add(std::size_t offset, std::size_t bytes, const Verdicts&);
  void erase(std::size_t offset, std::size_t bytes, bool onlyRead = false);

 private:
  struct Range {
    std::size_t begin, end;
    VerdictPtr verdict;
  };
  std::vector<Range> ranges_;
};

}  // namespace pinring
