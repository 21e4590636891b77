#pragma once

#include <array>
#include <thread>
#include <utility>

#include "core/command.h"
#include "core/graphs/graph_cache.h"
#include "core/threads.h"

namespace pinring {

// Gathers the commands that a consumer's job queues for a burst, so that the stream can launch them as one graph. The
// stream flushes the recorder before it does anything else, so gathering delays work but never reorders it. That
// stream's mutex guards the recorder.
class Recorder {
 public:
  // The device buffer that holds all of a consumer's inputs, or all of its outputs.
  struct Slots {
    const Memory* memory;
    std::size_t slotBytes;
  };
  struct Counts {
    std::uint64_t replayed, direct;
  };

  // The recorder is full at this many entries of the driver's queue. Each command takes at least one.
  static constexpr unsigned kMaxEntries = 1024;

  Recorder(Device& device, std::array<Slots, 2> slots) : device_(device), slots_(slots), graphs_(device) {}

  // Begins a burst. `isIdle` says that the device has no other work. Returns false if this burst should not be
  // gathered, because the job has lately kept an idle device waiting too long.
  bool begin(std::size_t group, bool isIdle);
  // Returns false if a graph cannot hold the command. The caller must then flush, and send the command itself.
  bool add(const Command&);
  bool isEmpty() const { return list_.size() == 0; }
  bool isFull() const;
  // Passes the gathered work to `send`, as one graph launch or command by command, and empties the recorder.
  void flush(const std::function<void(const Command&)>& send);
  // How many commands were replayed, and how many were sent directly, since the last call.
  Counts takeCounts() { return std::exchange(counts_, {}); }

 private:
  std::optional<GraphWork> toGraphWork(const Command&) const;
  std::optional<std::size_t> onlySlotOf(const Command&) const;
  void noteDelay();
  bool replay(const std::function<void(const Command&)>& send);

  Device& device_;
  const std::array<Slots, 2> slots_;
  const std::thread::id owner_ = std::this_thread::get_id();
  GraphCache graphs_;
  CommandList list_;
  unsigned entries_ = 0;
  std::size_t group_ = GraphCache::kNoGroup, firstSlot_ = 0, lastSlot_ = 0;
  // True while each command touches only one slot, and writes nothing outside it. The chunks may then overlap.
  bool isParallel_ = true;
  bool isIdle_ = false;
  Clock::time_point firstAt_;
  unsigned slowBursts_ = 0, burstsToSkip_ = 0;
  Counts counts_{};
};

}  // namespace pinring
