#include "core/graphs/recorder.h"

#include "core/device.h"
#include "core/kernel.h"

namespace pinring {
namespace {

using namespace std::chrono_literals;

// A graph does its copies and fills with a kernel. For large ones, the GPU's copy engines are quicker.
constexpr std::size_t kMaxMoveBytes = 128 << 10;
// A graph keeps its own copy of each launch's arguments.
constexpr std::size_t kMaxArgumentBytes = 4096;
// Each branch adds over a microsecond to the graph's launch, and more than four gain nothing on the device.
constexpr std::size_t kNodesForBranch = 4, kMaxBranches = 4;
// An idle device could have started while the job's commands were being gathered. These estimate what a graph saves. If
// several bursts in a row take longer than that to gather, gathering pauses.
constexpr auto kSavedByGraph = 20us, kSavedByNode = 5us;
constexpr unsigned kSlowBurstsToPause = 4, kPausedBursts = 64;

// A job may block its thread until such a write has been seen, and would then never reach the end of its burst.
// Copies need no check: whoever awaits one adds a point, which flushes the recorder.
bool writesWatchedMemory(const Command& command) {
  for (const Use& use : command.uses) {
    if (use.memory->isWatched() && isWrite(use.access)) return true;
  }
  return false;
}

}  // namespace

bool Recorder::begin(std::size_t group, bool isIdle) {
  group_ = group;
  isIdle_ = isIdle;
  if (!isIdle || burstsToSkip_ == 0) return true;
  burstsToSkip_--;
  return false;
}

bool Recorder::isFull() const { return entries_ >= kMaxEntries; }

std::optional<GraphWork> Recorder::toGraphWork(const Command& command) const {
  if (auto* launch = std::get_if<KernelLaunch>(&command.work)) {
    if (launch->shape.cooperative || launch->argumentBytes > kMaxArgumentBytes) return std::nullopt;
    // If the driver refuses a block size, the call that asked for it must throw. So its first launch goes directly.
    if (!launch->kernel->hasLaunched(launch->shape)) return std::nullopt;
    if (writesWatchedMemory(command)) return std::nullopt;
    return launch->kernel->toLaunch(*launch);
  }
  if (!device_.driver().graphsTakeMoves()) return std::nullopt;
  for (const Use& use : command.uses) {
    if (!use.memory->isReachedFrom(device_)) return std::nullopt;
  }
  if (auto* fill = std::get_if<Fill>(&command.work); fill && fill->count * fill->elementBytes <= kMaxMoveBytes) {
    if (writesWatchedMemory(command)) return std::nullopt;
    return *fill;
  }
  auto* copy = std::get_if<Copy>(&command.work);
  if (!copy || copy->bytes > kMaxMoveBytes) return std::nullopt;
  return *copy;
}

// Returns the one slot that the command uses, or nothing if it could affect another chunk or be affected by one.
std::optional<std::size_t> Recorder::onlySlotOf(const Command& command) const {
  auto* launch = std::get_if<KernelLaunch>(&command.work);
  if (launch && (launch->kernel->hasHiddenState || launch->mayHoldAddress)) return std::nullopt;
  std::optional<std::size_t> slot;
  for (const Use& use : command.uses) {
    const Slots* slots = use.memory.get() == slots_[0].memory   ? &slots_[0]
                         : use.memory.get() == slots_[1].memory ? &slots_[1]
                                                                : nullptr;
    if (!slots) {
      if (use.access != Access::kRead) return std::nullopt;
      continue;
    }
    // Try the last command's slot first. It is usually right, and that spares a division.
    auto isIn = [&](std::size_t some) { return use.offset - some * slots->slotBytes < slots->slotBytes; };
    if (!slot) slot = isIn(lastSlot_) ? lastSlot_ : use.offset / slots->slotBytes;
    if (!isIn(*slot)) return std::nullopt;
  }
  return slot;
}

bool Recorder::add(const Command& command) {
  auto work = toGraphWork(command);
  if (!work) {
    counts_.direct++;
    return false;
  }
  auto slot = isParallel_ ? onlySlotOf(command) : std::nullopt;
  isParallel_ = slot.has_value();
  lastSlot_ = slot.value_or(0);
  if (isEmpty()) firstSlot_ = lastSlot_;
  // Time the delay from the job's first launch, since the copies before it take almost no time.
  if (isIdle_ && firstAt_ == Clock::time_point() && std::holds_alternative<Launch>(*work)) firstAt_ = Clock::now();
  list_.add(*work, static_cast<unsigned>((lastSlot_ - firstSlot_) % kMaxBranches));
  entries_ += command.entries();
  return true;
}

void Recorder::noteDelay() {
  if (firstAt_ == Clock::time_point()) return;
  bool isSlow = Clock::now() - std::exchange(firstAt_, {}) > kSavedByGraph + kSavedByNode * list_.size();
  slowBursts_ = isSlow ? slowBursts_ + 1 : 0;
  if (slowBursts_ >= kSlowBurstsToPause) burstsToSkip_ = kPausedBursts;
}

void Recorder::flush(const std::function<void(const Command&)>& send) {
  noteDelay();
  auto reset = [this] {
    list_.clear();
    entries_ = 0;
    isParallel_ = true;
    group_ = GraphCache::kNoGroup;
  };
  try {
    // Only the consumer's thread uses graphs. Building one is slow, and another thread may be the application's.
    bool isReplayed = list_.size() > 1 && std::this_thread::get_id() == owner_ && replay(send);
    (isReplayed ? counts_.replayed : counts_.direct) += list_.size();
    for (std::size_t i = 0; i < list_.size() && !isReplayed; i++) {
      send(std::visit([](auto work) { return Command{work}; }, list_.at(i).work));
    }
  } catch (...) {
    reset();
    throw;
  }
  reset();
}

bool Recorder::replay(const std::function<void(const Command&)>& send) {
  // Through a raw address, any two chunks could share memory without naming it.
  bool isParallel = isParallel_ && !device_.hasGivenAddresses;
  unsigned branches = 1;
  while (isParallel && branches < kMaxBranches && branches * 2 * kNodesForBranch <= list_.size()) branches *= 2;
  list_.foldBranches(branches);
  auto found = graphs_.find(list_, group_);
  if (!found) return false;
  // The driver sends changed arguments through the stream's queue, so they take entries too.
  auto entries = static_cast<unsigned>(2 + entries_ / 64 + entries_ * found->changed.size() / list_.size() / 4);
  send({GraphLaunch{found->graph, &list_, &found->changed, entries, std::move(found->reservation)}});
  return true;
}

}  // namespace pinring
