#include "cpu/block.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <new>
#include <vector>

namespace pinring::cpu {
namespace {

using pinring_abi::Exchange;
using pinring_abi::kMaxThreads;
using pinring_abi::Tally;

constexpr unsigned kLanes = 32;

// A stack for each thread of a block. Only the pages that get used take memory.
class Stacks {
 public:
  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;

  bool reserve(unsigned count) {
    if (!memory_) {
      void* memory = mmap(nullptr, kMaxThreads * strideBytes_, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
      if (memory == MAP_FAILED) return false;
      madvise(memory, kMaxThreads * strideBytes_, MADV_NOHUGEPAGE);
      memory_ = static_cast<char*>(memory);
    }
    // Each guard costs two of the 65,530 mappings that a process gets by default, and the runtime needs its share.
    static std::atomic<unsigned> guards{0};
    for (; reserved_ < count; ++reserved_) {
      if (guards++ < 16384) mprotect(memory_ + reserved_ * strideBytes_, kGuardBytes, PROT_NONE);
    }
    return true;
  }

  // Staggered, so that the tops do not all compete for one cache set.
  void* top(unsigned thread) const { return memory_ + (thread + 1) * strideBytes_ - thread % 16 * 192; }

 private:
  static constexpr std::size_t kGuardBytes = 64 << 10;
  // Leaves CUDA's 512 KiB for each thread. An odd number of pages spreads the stacks over the TLB's sets.
  const std::size_t strideBytes_ = (576 << 10) + getpagesize();

  char* memory_ = nullptr;
  unsigned reserved_ = 0;
};

// The threads of one block, taking turns. Kept for reuse, and never destroyed.
class Fibers {
 public:
  PINRING_SWITCHES void begin(const pinring_abi::Module& module, const pinring_abi::Launch& launch, unsigned leader) {
    const unsigned count = launch.block[0] * launch.block[1] * launch.block[2];
    if (!stacks_.reserve(count)) abandon("CUDA_ERROR_OUT_OF_MEMORY", "there was no memory for a block's stacks");
    module_ = &module;
    launch_ = &launch;
    count_ = count;
    leader_ = current_ = leader;
    live_ = count - leader;
    head_ = tail_ = arrived_ = agreed_ = 0;
    for (Warp& warp : warps_) warp = {};
    for (auto& arrived : atTile_) arrived = 0;
    for (unsigned thread = leader; thread < count; ++thread) {
      contexts_[thread] = nullptr;
      warps_[thread / kLanes].live |= bit(thread);
      if (thread != leader) makeReady(thread);
    }
  }

  PINRING_SWITCHES Tally barrier(bool predicate) {
    atBarrier_[arrived_++] = current_;
    agreed_ += predicate;
    if (arrived_ == live_) openBarrier();
    runNext();
    return tally_;  // the next barrier cannot open before this thread reaches it
  }

  PINRING_SWITCHES void tileBarrier(unsigned size) {
    const unsigned first = current_ & -size;
    std::uint16_t& arrived = atTile_[(kMaxThreads + first) / size];
    if (++arrived == size) {
      arrived = 0;
      for (unsigned thread = first; thread < first + size; ++thread) makeReady(thread);
    }
    runNext();
  }

  PINRING_SWITCHES Exchange exchange(unsigned mask, unsigned long long value, unsigned sourceLane) {
    const unsigned thread = current_;
    if (!(mask & bit(thread))) {
      abandon("CUDA_ERROR_ILLEGAL_INSTRUCTION", "a lane ran a warp operation whose mask leaves it out");
    }
    Lane& lane = lanes_[thread];
    lane.key = mask;
    lane.offer = value;
    lane.source = sourceLane;
    warps_[thread / kLanes].exchanging |= bit(thread);
    tryExchange(thread / kLanes, mask);
    runNext();
    return lane.result;
  }

  // The lanes that stand at the same place once no thread can go any further.
  PINRING_SWITCHES unsigned activeMask(unsigned place) {
    Lane& lane = lanes_[current_];
    lane.key = place;
    warps_[current_ / kLanes].converging |= bit(current_);
    runNext();
    return lane.result.lanes;
  }

  // Returns only to the leader, when the whole block has finished.
  PINRING_SWITCHES void finishThread() {
    const unsigned index = current_ / kLanes;
    Warp& warp = warps_[index];
    warp.live &= ~bit(current_);
    if (--live_ == 0) makeReady(leader_);
    if (live_ > 0 && arrived_ == live_) openBarrier();
    for (unsigned rest = warp.exchanging; rest; rest &= (rest - 1) & warp.exchanging) {
      tryExchange(index, lanes_[index * kLanes + lowest(rest)].key);
    }
    runNext();
  }

 private:
  struct Warp {
    unsigned live, exchanging, converging;  // a bit for each lane
    unsigned heldTurns;                     // in a row, in which some converging lane was left to wait
  };
  struct Lane {
    unsigned key;  // lanes meet if their mask, or their place, is the same
    unsigned source;
    unsigned long long offer;
    Exchange result;
  };

  static unsigned bit(unsigned thread) { return 1u << thread % kLanes; }
  static unsigned lowest(unsigned bits) { return __builtin_ctz(bits); }

  PINRING_SWITCHES static void fiberMain(void* argument) {
    auto* self = static_cast<Fibers*>(argument);
    self->module_->runThread(self->launch_, self->current_);
    self->finishThread();
  }

  void makeReady(unsigned thread) { ready_[tail_++ % kMaxThreads] = thread; }

  PINRING_SWITCHES void runNext() {
    if (head_ == tail_) converge();
    if (head_ == tail_) {
      abandon("CUDA_ERROR_LAUNCH_FAILED",
              "a block's threads wait for each other at barriers or warp operations that can never complete");
    }
    const unsigned from = current_;
    current_ = ready_[head_++ % kMaxThreads];
    if (current_ == from) return;
    if (contexts_[current_]) return pinringSwitch(&contexts_[from], contexts_[current_]);
    pinringCall(&contexts_[from], stacks_.top(current_), fiberMain, this);
  }

  void openBarrier() {
    tally_ = {agreed_, arrived_};
    for (unsigned i = 0; i < arrived_; ++i) makeReady(atBarrier_[i]);
    arrived_ = agreed_ = 0;
  }

  void tryExchange(unsigned index, unsigned mask) {
    Warp& warp = warps_[index];
    const unsigned group = mask & warp.live;
    if (group & ~warp.exchanging) return;
    Lane* lanes = &lanes_[index * kLanes];
    unsigned ballot = 0;
    for (unsigned rest = group; rest; rest &= rest - 1) {
      if (lanes[lowest(rest)].key != mask) return;
      if (lanes[lowest(rest)].offer) ballot |= bit(lowest(rest));
    }
    for (unsigned rest = group; rest; rest &= rest - 1) {
      Lane& lane = lanes[lowest(rest)];
      lane.result = {group & bit(lane.source) ? lanes[lane.source % kLanes].offer : 0, ballot, group};
      makeReady(index * kLanes + lowest(rest));
    }
    warp.exchanging &= ~group;
  }

  // In each warp, lets the lanes at the earliest place go on, so that they catch up with the rest. Now and then those
  // at the other places go too, in case the earliest are waiting for them.
  void converge() {
    constexpr unsigned kMaxHeldTurns = 1 << 14;
    for (unsigned first = 0; first < count_; first += kLanes) {
      Warp& warp = warps_[first / kLanes];
      const bool all = ++warp.heldTurns > kMaxHeldTurns;
      do releaseEarliest(warp, first);
      while (all && warp.converging);
      if (!warp.converging) warp.heldTurns = 0;
    }
  }

  void releaseEarliest(Warp& warp, unsigned first) {
    unsigned place = ~0u, group = 0;
    for (unsigned rest = warp.converging; rest; rest &= rest - 1) {
      const unsigned key = lanes_[first + lowest(rest)].key;
      if (key < place) place = key, group = 0;
      if (key == place) group |= bit(lowest(rest));
    }
    warp.converging &= ~group;
    for (unsigned rest = group; rest; rest &= rest - 1) {
      lanes_[first + lowest(rest)].result.lanes = group;
      makeReady(first + lowest(rest));
    }
  }

  const pinring_abi::Module* module_;
  const pinring_abi::Launch* launch_;
  unsigned count_, leader_, current_, live_;
  unsigned head_, tail_;  // of ready_, a ring
  unsigned arrived_, agreed_;
  Tally tally_;
  std::uint16_t ready_[kMaxThreads], atBarrier_[kMaxThreads];
  std::uint16_t atTile_[kMaxThreads / kLanes];  // for the tile of 1024 threads at 1, for those of 512 at 2 and 3, ...
  void* contexts_[kMaxThreads];                 // null until the thread has started
  Warp warps_[kMaxThreads / kLanes];
  Lane lanes_[kMaxThreads];
  Stacks stacks_;
};

// Shared by all threads, so that there are only as many stacks as blocks have run at once.
class FiberPool {
 public:
  static FiberPool& instance() {
    static FiberPool& pool = *new FiberPool;
    return pool;
  }

  Fibers* take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return new (std::nothrow) Fibers;
    Fibers* fibers = spare_.back();
    spare_.pop_back();
    return fibers;
  }

  void give(Fibers* fibers) {
    const std::lock_guard lock(mutex_);
    spare_.push_back(fibers);
  }

 private:
  std::mutex mutex_;
  std::vector<Fibers*> spare_;
};

// One call of runBlocks.
struct BlockRange {
  const pinring_abi::Module& module;
  const pinring_abi::Launch& launch;
  std::uint64_t begin, end;
  Fibers* fibers = nullptr;
  bool hasLeader = false;
};
thread_local BlockRange* currentRange = nullptr;

PINRING_SWITCHES void runRange(void* argument) {
  const auto* range = static_cast<BlockRange*>(argument);
  range->module.runBlocks(&range->launch, range->begin, range->end);
}

PINRING_SWITCHES __attribute__((noinline)) void lead(BlockRange& range, unsigned thread) {
  if (!range.fibers) range.fibers = FiberPool::instance().take();
  if (!range.fibers) abandon("CUDA_ERROR_OUT_OF_MEMORY", "there was no memory for a block's threads");
  range.fibers->begin(range.module, range.launch, thread);
  range.hasLeader = true;
}

PINRING_SWITCHES inline Fibers& fibersFor(unsigned thread) {
  BlockRange& range = *currentRange;
  if (!range.hasLeader) lead(range, thread);
  return *range.fibers;
}

}  // namespace

Outcome runBlocks(const pinring_abi::Module& module, const pinring_abi::Launch& launch, std::uint64_t begin,
                  std::uint64_t end) {
  BlockRange range{module, launch, begin, end};
  currentRange = &range;
  Outcome outcome = guarded(runRange, &range);
  currentRange = nullptr;
  if (range.fibers) FiberPool::instance().give(range.fibers);
  return outcome;
}

PINRING_SWITCHES Tally barrier(unsigned thread, bool predicate) { return fibersFor(thread).barrier(predicate); }

PINRING_SWITCHES Exchange exchange(unsigned thread, unsigned mask, unsigned long long value, unsigned sourceLane) {
  return fibersFor(thread).exchange(mask, value, sourceLane);
}

PINRING_SWITCHES unsigned activeMask(unsigned thread, unsigned place) { return fibersFor(thread).activeMask(place); }

PINRING_SWITCHES bool tileBarrier(unsigned thread, unsigned size) { return fibersFor(thread).tileBarrier(size), true; }

PINRING_SWITCHES void finishBlock() {
  currentRange->fibers->finishThread();
  currentRange->hasLeader = false;
}

}  // namespace pinring::cpu
