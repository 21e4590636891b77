#include "core/device_slots.h"

#include <algorithm>

#include "core/transfer.h"

namespace pinring {

constexpr std::size_t kSmallSlotBytes = 16 << 10;

using Milliseconds = std::chrono::duration<double, std::milli>;

// Holds all that a release touches. A queued release may come after the DeviceSlots is gone, so this lives on until the
// streams have finished.
struct DeviceSlots::Signal {
  Staging::Lease word;
  std::atomic<bool> armed{false};
  std::function<void()> wake;

  std::uint32_t* count() const { return reinterpret_cast<std::uint32_t*>(word->host); }

  // The driver calls this on its own thread when a burst is done. CUDA forbids driver calls here, and the stream waits
  // until it returns. So it only counts and wakes. pinring has no other host function.
  static void onRelease(void* data) {
    auto& signal = *static_cast<Signal*>(data);
    inHostFunction = true;
    __atomic_fetch_add(signal.count(), 1, __ATOMIC_SEQ_CST);
    if (signal.armed.exchange(false)) signal.wake();
    inHostFunction = false;
  }
};

DeviceSlots::DeviceSlots(Stream& compute, Direction input, Direction output, Options options,
                         std::function<void()> wake)
    : compute_(compute),
      options_(options),
      input_(prepare(input)),
      output_(prepare(output)),
      signals_(std::make_shared<std::array<Signal, 2>>()),
      slotWrites_{{input_.device, Access::kWrite}, {output_.device, Access::kWrite}},
      recorder_(compute.device, buffers()) {
  Device& device = compute.device;
  kept_.resize(input.slots.size());
  for (Signal& signal : *signals_) {
    signal.word = device.staging.takeWord();
    signal.wake = wake;
  }
  auto take = [&] {
    auto stream = device.streams.take(Priority::kNormal, false);
    hold(*stream);
    return stream;
  };
  hold(compute);
  if (options.copyStreams) {
    in_ = take();
    if (output_.slotBytes > 0) out_ = take();
    // A host function holds up the stream that it is on, so the releases get a stream of their own.
    if (options.callbacks) callbacks_ = take();
  }
  if (output_.slotBytes > 0) late_ = take();
  calibrate();
}

DeviceSlots::~DeviceSlots() {
  stopRecording();
  Fence streams;
  for (Stream* stream : {&compute_, in_.get(), out_.get(), late_.get(), callbacks_.get()}) {
    if (stream) streams.add(*stream, 0, true);
  }
  streams.isPassed();
  watch([streams, signals = signals_]() mutable {
    if (!streams.isPassed()) return false;
    // After a fault, nothing tells whether a host function is still running. Leak its data rather than free it.
    static auto& leaked = *new std::vector<std::shared_ptr<void>>;
    if (streams.sawFault()) leaked.push_back(signals);
    return true;
  });
}

DeviceSlots::Buffers DeviceSlots::prepare(const Direction& side) {
  Buffers buffers{side.slotBytes, {}, {}, nullptr};
  for (const auto& [memory, offset] : side.slots) {
    if (std::find(hostMemory_.begin(), hostMemory_.end(), memory) == hostMemory_.end()) hostMemory_.push_back(memory);
    buffers.host.push_back(memory->addressOn(compute_.device) + offset);
    buffers.room.push_back(memory->bytes - offset);
  }
  std::size_t bytes = side.slotBytes * side.slots.size();
  buffers.device = DeviceMemory::create(compute_, bytes, [&](Address at) { enqueueZero(compute_, at, bytes); });
  return buffers;
}

void DeviceSlots::hold(Stream& stream) {
  std::vector<Use> all = {{input_.device, Access::kHold}, {output_.device, Access::kHold}};
  for (auto& memory : hostMemory_) all.push_back({memory, Access::kHold});
  noteUses(stream, all);
}

void DeviceSlots::record(std::size_t group, bool isIdle) {
  if (options_.graphs) compute_.switchRecorder([&] { return recorder_.begin(group, isIdle) ? &recorder_ : nullptr; });
}

void DeviceSlots::resumeRecording() { record(GraphCache::kNoGroup, false); }

void DeviceSlots::stopRecording() {
  compute_.switchRecorder([] { return nullptr; });
}

// The lengths come from shared memory that a job could have overwritten, so every range is checked.
void DeviceSlots::check(const Buffers& buffers, const Range& range) const {
  bool fits = range.slot < buffers.host.size() && range.offset <= buffers.slotBytes &&
              range.bytes <= buffers.device->bytes && range.offset + range.bytes <= buffers.room[range.slot] &&
              range.slot * buffers.slotBytes + range.offset + range.bytes <= buffers.device->bytes;
  if (!fits) throw Error(code::kRange, "A copy reaches outside its slot.");
}

void DeviceSlots::stamp(Stream& stream, int which) {
  if (timed_) timings_.back().points[which] = stream.addPoint(true);
}

// A small burst that finds the device idle is "alone". All its work goes on the compute stream, so that its copies can
// join the job's commands in one graph.
void DeviceSlots::copyIn(const Ranges& copies, const Ranges& zeros, unsigned burst, std::size_t firstSlot) {
  timed_ = burst & abi::BURST_TIMED;
  alone_ = burst & abi::BURST_ALONE;
  polled_ = burst & abi::BURST_POLLED;
  std::size_t group = burst & abi::BURST_WHOLE_GROUP ? firstSlot : GraphCache::kNoGroup;
  if (timed_) timings_.push_back({Clock::now(), {}});
  if (alone_) record(group, true);
  Stream& in = side(in_);
  stamp(in, 0);
  for (const Range& range : copies) {
    check(input_, range);
    Address to = input_.device->address + range.slot * input_.slotBytes + range.offset;
    in.enqueue({Copy{to, input_.host[range.slot] + range.offset, range.bytes}});
  }
  stamp(in, 1);
  {
    // The job may use a chunk's arrays on another stream. Noting this write makes that stream wait for the input.
    Ordered ordered(compute_, slotWrites_);
    // Small chunks are limited by their kernels and large ones by the bus, so the zeroing goes on the other stream.
    Stream& zeroing = input_.slotBytes + output_.slotBytes <= kSmallSlotBytes && !timed_ ? in : compute_;
    for (const Range& range : zeros) {
      check(output_, range);
      enqueueZero(zeroing, output_.device->address + range.slot * output_.slotBytes + range.offset, range.bytes);
    }
    if (&in != &compute_) compute_.wait(timed_ ? timings_.back().points[1] : in.addPoint());
  }
  stamp(compute_, 2);
  if (!alone_) record(group, burst & abi::BURST_IDLE);
}

void DeviceSlots::copyBack(Stream& stream, const Ranges& ranges) {
  for (const Range& range : ranges) {
    check(output_, range);
    Address from = output_.device->address + range.slot * output_.slotBytes + range.offset;
    stream.enqueue({Copy{output_.host[range.slot] + range.offset, from, range.bytes}});
  }
}

double DeviceSlots::copyOut(const Ranges& ranges) {
  if (!alone_) stopRecording();
  noteUses(compute_, slotWrites_);
  stamp(compute_, 3);
  Stream& out = side(out_);
  if (&out != &compute_) out.wait(timed_ ? timings_.back().points[3] : compute_.addPoint());
  stamp(out, 4);
  copyBack(out, ranges);
  stamp(out, 5);
  timed_ = false;
  Recorder::Counts counts;
  compute_.switchRecorder([&] {
    counts = recorder_.takeCounts();
    return nullptr;
  });
  release(kMain, out);
  return counts.replayed == 0 ? 0 : static_cast<double>(counts.replayed) / (counts.replayed + counts.direct);
}

void DeviceSlots::copyLate(const Ranges& ranges) {
  if (!late_) throw Error(code::kRange, "This layout has no output.");
  copyBack(*late_, ranges);
  release(kLate, *late_);
}

void DeviceSlots::release(Track track, Stream& after) {
  Signal* signal = &(*signals_)[track];
  std::uint32_t count = ++issued_[track];
  if (polled_) {
    after.enqueue({WordOp{signal->word->address, count, 4, std::nullopt}});
    return;
  }
  Stream& stream = track == kMain && callbacks_ && !alone_ ? *callbacks_ : after;
  if (&stream != &after) stream.wait(after.addPoint());
  stream.enqueue({HostCall{Signal::onRelease, signal}});
}

void DeviceSlots::keepVerdicts(std::size_t slot, Verdicts runs, Verdicts writers) {
  // The slot's next chunk must start with none.
  input_.device->verdictsOn(slot * input_.slotBytes, input_.slotBytes, true);
  Verdicts onOutput = output_.device->verdictsOn(slot * output_.slotBytes, output_.slotBytes, true);
  runs.insert(runs.end(), onOutput.begin(), onOutput.end());
  markRead(runs);
  kept_.at(slot) = {std::move(runs), std::move(writers)};
}

std::vector<Verdict::Written> DeviceSlots::judge(std::size_t slot) {
  Kept kept = std::exchange(kept_.at(slot), {});
  checkVerdicts(kept.runs);
  std::vector<Verdict::Written> all;
  for (const VerdictPtr& writer : kept.writers) {
    if (!writer->hasPassed()) continue;
    for (Verdict::Written written : writer->written()) {
      written.address -= output_.device->address + slot * output_.slotBytes;
      if (written.address < output_.slotBytes) all.push_back(written);
    }
  }
  return all;
}

std::uint32_t DeviceSlots::released(Track track) {
  std::uint32_t count = __atomic_load_n((*signals_)[track].count(), __ATOMIC_SEQ_CST);
  // Read the counter first. A stream notes a failure before it queues the next release, so this sees every failure that
  // came before a counted release.
  for (Stream* stream : {&compute_, in_.get(), out_.get(), late_.get(), callbacks_.get()}) {
    if (auto failure = stream ? stream->latestFailure() : nullptr) failure->tell();
  }
  return count;
}

void DeviceSlots::arm() {
  for (Signal& signal : *signals_) signal.armed = true;
}

// The device's events tell only the time between two of them. This finds one event's time on the host's clock, from the
// quickest of a few round trips.
void DeviceSlots::calibrate() {
  using namespace std::chrono_literals;
  Clock::duration best = Clock::duration::max();
  for (int round = 0; round < 4; round++) {
    Backoff trip;
    PointPtr point = compute_.addPoint(true);
    while (!point->isDone() && trip.elapsed() < 5ms) std::this_thread::yield();
    // A point that was not done in time counts as the worst, and is kept only until a better one comes.
    Clock::duration took = point->isDone() ? trip.elapsed() : Clock::duration::max();
    if (took > best) continue;
    best = took;
    origin_ = point;
    originTime_ = Clock::now();
  }
}

std::optional<DeviceSlots::Timing> DeviceSlots::takeTiming() {
  if (timings_.empty()) return std::nullopt;
  auto& [queuedAt, points] = timings_.front();
  if (!std::all_of(points.begin(), points.end(), [](auto& point) { return point && point->isDone(); }))
    return std::nullopt;
  if (!origin_->isDone()) return std::nullopt;
  // The driver gives times as 32-bit floats, which lose precision as they grow. So the origin moves to this burst.
  Driver& driver = compute_.device.driver();
  originTime_ +=
      std::chrono::duration_cast<Clock::duration>(Milliseconds(driver.elapsedMs(origin_->event(), points[2]->event())));
  origin_ = points[2];
  Timing timing;
  for (std::size_t i = 0; i < points.size(); i++) {
    timing[i] = i < 2 ? driver.elapsedMs(points[i]->event(), origin_->event())
                      : -driver.elapsedMs(origin_->event(), points[i]->event());
  }
  // The calibration may have been poor, and clocks drift. Correct the origin by two facts: no burst begins before it is
  // queued, and none ends after it is seen to be done.
  auto now = Clock::now();
  auto ticks = [](double ms) { return std::chrono::duration_cast<Clock::duration>(Milliseconds(ms)); };
  originTime_ = std::min(std::max(originTime_, queuedAt + ticks(timing.front())), now + ticks(timing.back()));
  double originAgeMs = Milliseconds(now - originTime_).count();
  for (double& ms : timing) ms += originAgeMs;
  timings_.pop_front();
  return timing;
}

}  // namespace pinring
