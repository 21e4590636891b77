#pragma once

#include "core/graphs/recorder.h"
#include "core/kernel.h"
#include "core/transfer.h"

namespace pinring {

// The launches and fills that the body of chunks.repeat() queued for one chunk. They can be moved to another slot and
// queued again, in the same way as the body would have queued them there. Only the consumer's thread may use it.
class RecordedBody {
 public:
  using Slots = Recorder::Slots;

  RecordedBody(const Stream& stream, std::array<Slots, 2> slots, std::size_t slot)
      : stream_(&stream), slots_(slots), slot_(slot) {}

  // Both leave out work for another stream. `places` tells where the address of each of the first uses lies in the
  // arguments.
  void addLaunch(const Stream&, const KernelLaunch&, const std::vector<Use>&, const std::vector<std::size_t>& places);
  void addFill(const Stream&, const Place& to, std::uint64_t pattern, unsigned elementBytes, std::size_t count);

  std::size_t size() const { return steps_.size(); }
  void moveTo(std::size_t slot);
  // Compare two recordings only in the same slot, and before either has been queued.
  bool operator==(const RecordedBody&) const;
  void enqueue(Stream&);

 private:
  struct LaunchStep {
    std::shared_ptr<Kernel> kernel;
    Shape shape;
    bool mayHoldAddress;
    std::vector<std::uint8_t> arguments;
    std::vector<Use> uses;
    // Each address of a slot among the arguments: its place, and how far it moves with each slot.
    std::vector<std::pair<std::size_t, std::size_t>> slotAddresses;

    bool operator==(const LaunchStep&) const;
  };
  struct FillStep {
    Place to;
    std::uint64_t pattern;
    unsigned elementBytes;
    std::size_t count;

    bool operator==(const FillStep&) const;
  };

  // 0 for memory that all chunks share.
  std::size_t strideOf(const std::shared_ptr<Memory>&) const;

  const Stream* stream_;
  std::array<Slots, 2> slots_;
  std::size_t slot_;
  std::vector<std::variant<LaunchStep, FillStep>> steps_;
};

}  // namespace pinring
