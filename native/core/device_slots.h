#pragma once

#include <array>

#include "core/device.h"
#include "core/device_memory.h"
#include "core/graphs/recorder.h"
#include "core/host_memory.h"

namespace pinring {

// The device's side of one consumer. It owns the slots' device buffers, and the extra streams that let copies overlap
// with kernels. For each burst of chunks the consumer calls copyIn(), lets the job launch its kernels, and calls
// copyOut(), for all the chunks or a few at a time. Each copyOut() ends with a release: the device adds one to a
// counter, which tells the consumer that those slots are finished.
//
// Only the consumer's thread may call these methods. None of them blocks.
class DeviceSlots {
 public:
  // Where each slot's input, or each slot's output, lies in host memory.
  struct Direction {
    std::size_t slotBytes;
    std::vector<std::pair<std::shared_ptr<HostMemory>, std::size_t>> slots;
  };
  struct Options {
    bool callbacks, copyStreams, graphs;
  };
  // Some bytes of one slot. The range may run on into the next slots, if they follow it in host memory.
  struct Range {
    std::size_t slot, offset, bytes;
  };
  using Ranges = std::vector<Range>;
  // When the copy in, the kernels and the copy out each began and ended, in ms before takeTiming() was called.
  using Timing = std::array<double, 6>;
  // Each track counts its own releases. Bursts finish in order on the main track. An output whose length a kernel
  // counted can be copied only after that, so it finishes on the late track.
  enum Track { kMain, kLate };

  // The driver's own thread calls `wake`, so it must not wait for anything.
  DeviceSlots(Stream& compute, Direction input, Direction output, Options, std::function<void()> wake);
  ~DeviceSlots();

  Stream& compute() const { return compute_; }
  std::shared_ptr<DeviceMemory> input() const { return input_.device; }
  std::shared_ptr<DeviceMemory> output() const { return output_.device; }

  // The buffers in which a chunk's arrays lie.
  std::array<Recorder::Slots, 2> buffers() const {
    return {{{input_.device.get(), input_.slotBytes}, {output_.device.get(), output_.slotBytes}}};
  }
  std::size_t slotCount() const { return input_.host.size(); }

  // Queues the copies in and the zeroing of outputs. `burst` holds the abi::BURST_* bits. After this call, the job's
  // commands may be gathered for a graph. A polled burst may follow one that is not only after that one's release,
  // since the written count could otherwise overtake the host function.
  void copyIn(const Ranges& copies, const Ranges& zeros, unsigned burst, std::size_t firstSlot);
  // Both of these send the gathered commands to the device, and stop gathering. copyOut() also queues the copies out
  // and the release. It returns the share of the commands since its last call that ran in graphs.
  double copyOut(const Ranges&);
  void stopRecording();
  // Gathers the rest of a burst, after copyOut() or stopRecording().
  void resumeRecording();
  void copyLate(const Ranges&);

  // Call this when the job has queued a chunk's work. It adds the verdicts on the slot's output to `runs`, and keeps
  // them all for judge(). `writers` are the runs that wrote straight into the output.
  void keepVerdicts(std::size_t slot, Verdicts runs, Verdicts writers);
  // After the slot's release: throws if one of those failed. Otherwise returns what the writers wrote, with addresses
  // that count from the start of the slot's output.
  std::vector<Verdict::Written> judge(std::size_t slot);

  // How many releases have happened on this track, modulo 2^32. Throws if any of the consumer's work has failed.
  std::uint32_t released(Track);
  // Asks for one call of `wake`, at the next release that is not polled.
  void arm();
  // Returns the times of the oldest timed burst, if that burst is done.
  std::optional<Timing> takeTiming();

 private:
  struct Buffers {
    std::size_t slotBytes;
    std::vector<Address> host;
    std::vector<std::size_t> room;  // from a slot's start to the end of its host memory
    std::shared_ptr<DeviceMemory> device;
  };
  struct Signal;

  Buffers prepare(const Direction&);
  void hold(Stream&);
  void record(std::size_t group, bool isIdle);
  void check(const Buffers&, const Range&) const;
  void copyBack(Stream&, const Ranges&);
  void release(Track, Stream& after);
  void stamp(Stream&, int which);
  void calibrate();
  Stream& side(const StreamPool::Lease& lease) { return lease && !alone_ ? *lease : compute_; }

  Stream& compute_;
  const Options options_;
  std::vector<std::shared_ptr<HostMemory>> hostMemory_;
  Buffers input_, output_;
  StreamPool::Lease in_, out_, late_, callbacks_;
  std::shared_ptr<std::array<Signal, 2>> signals_;
  Use slotWrites_[2];
  Recorder recorder_;
  std::uint32_t issued_[2] = {};
  bool timed_ = false, alone_ = false, polled_ = false;

  struct Kept {
    Verdicts runs, writers;
  };
  std::vector<Kept> kept_;  // for each slot

  struct Stamps {
    Clock::time_point queuedAt;
    std::array<PointPtr, 6> points;
  };
  std::deque<Stamps> timings_;
  PointPtr origin_;  // a finished point whose time on the host's clock is known
  Clock::time_point originTime_;
};

}  // namespace pinring
