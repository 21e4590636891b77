#include "cpu/stream.h"

#include <time.h>

#include <algorithm>
#include <type_traits>

#include "cpu/threads.h"
#include "idle_threads.h"

namespace pinring::cpu {
namespace {

IdleThreads& streamThreads = *new IdleThreads(startThread, "pinring-stream", std::chrono::milliseconds(100));

template <class Word>
bool holdsFor(const WordOp& wait) {
  const Word word = __atomic_load_n(reinterpret_cast<const Word*>(wait.address), __ATOMIC_ACQUIRE);
  const auto value = static_cast<Word>(wait.value);
  switch (*wait.compare) {
    case Compare::kGeq: return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
    case Compare::kEq: return word == value;
    case Compare::kAnd: return (word & value) != 0;
    case Compare::kNor: return ~(word | value) != 0;
  }
  return false;
}

bool holds(const WordOp& wait) {
  return wait.bytes == 4 ? holdsFor<std::uint32_t>(wait) : holdsFor<std::uint64_t>(wait);
}

}  // namespace

void Health::fail(const Fault& fault) {
  auto error = std::make_unique<Error>(code::kFault,
                                       "cpu:" + std::to_string(ordinal_) + " has faulted (" + fault.cudaName +
                                           "): " + fault.message + ". Mend the kernel, and start a new process.",
                                       fault.cudaName);
  const Error* none = nullptr;
  if (fault_.compare_exchange_strong(none, error.get())) error.release();
  halted_ = true;
  announceFault.load()();
}

void Health::throwIfFaulted() const {
  if (const Error* fault = fault_) throw *fault;
}

void Health::run(const std::function<Outcome()>& operation) {
  ++running_;
  try {
    if (const Outcome fault = halted_ ? Outcome() : operation()) fail(*fault);
  } catch (const std::exception& error) {
    fail({"CUDA_ERROR_UNKNOWN", error.what()});
  }
  --running_;
}

bool Stream::isParked() {
  const std::lock_guard lock(mutex_);
  return parkedAt_ && !holds(*parkedAt_);  // the thread may not have seen its release yet
}

std::uint64_t Stream::enqueue(Operation operation) {
  const std::lock_guard lock(mutex_);
  if (enqueued_ - finished_ > Driver::kMaxQueued) {
    throw Error(code::kDriver,
                "A stream is more than " + std::to_string(Driver::kMaxQueued) +
                    " operations ahead of its device, where a GPU would block the calling thread.",
                "CUDA_ERROR_NOT_PERMITTED");
  }
  if (!served_) streamThreads.run([self = shared_from_this()] { self->work(); });
  served_ = true;
  queue_.push_back(std::move(operation));
  return ++enqueued_;
}

Outcome Stream::waitForWord(const WordOp& wait) {
  const auto over = [&] { return health_.halted() || holds(wait); };
  bool passed = false;
  if (Outcome fault = guarded([&] { passed = over(); }); fault || passed) return fault;

  const auto park = [this](const std::optional<WordOp>& at) {
    const std::lock_guard lock(mutex_);
    parkedAt_ = at;
  };
  park(wait);
  // Atomics.store wakes no native thread, so poll: ever more slowly, adding at most an eighth to the time waited.
  Outcome fault = guarded([&] {
    const std::int64_t startNs = nowNs();
    for (spinUntil([&] { return passed = over(); }); !passed; passed = over()) {
      const timespec pause{0, std::min<long>((nowNs() - startNs) / 8, 1'000'000)};
      nanosleep(&pause, nullptr);
    }
  });
  park(std::nullopt);
  return fault;
}

void Stream::work() {
  for (std::vector<Operation> batch; takeQueue(batch); batch.clear()) {
    for (const Operation& operation : batch) {
      for (const Point& point : operation.after) point.stream->waitUntilFinished(point.count);
      if (operation.run) health_.run(operation.run);
      ++finished_;
      if (followers_ > 0) {
        const std::lock_guard lock(mutex_);
        progressed_.notify_all();
      }
    }
  }
}

bool Stream::takeQueue(std::vector<Operation>& batch) {
  spinUntil([this] { return !isIdle(); });
  const std::lock_guard lock(mutex_);
  batch.swap(queue_);
  served_ = !batch.empty();
  return served_;
}

void Stream::waitUntilFinished(std::uint64_t count) {
  const auto reached = [&] { return hasFinished(count); };
  if (spinUntil(reached)) return;
  std::unique_lock lock(mutex_);
  ++followers_;
  progressed_.wait(lock, reached);
  --followers_;
}

}  // namespace pinring::cpu
