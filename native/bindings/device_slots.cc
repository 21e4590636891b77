#include <thread>

#include "bindings/env_state.h"

namespace pinring {
namespace {

DeviceSlots& slotsOf(EnvState& thread, Info info) { return *thread.deviceSlots.at(sizeOf(info[0])).slots; }

// Takes a view of each slot.
DeviceSlots::Direction directionOf(Napi::Value value) {
  auto views = value.As<Napi::Array>();
  DeviceSlots::Direction side{0, {}};
  for (std::uint32_t i = 0; i < views.Length(); i++) {
    Bytes slot = bytesOf(views.Get(i));
    auto memory = HostMemory::find(slot.data, slot.size);
    if (!memory) throw Error(code::kClosed, "The pipeline's slots are no longer page-locked.");
    side.slotBytes = slot.size;
    side.slots.emplace_back(memory, slot.data - memory->host);
  }
  return side;
}

DeviceSlots::Ranges rangesOf(EnvState& thread, std::size_t first, std::size_t count) {
  if ((first + count) * abi::RANGE_FIELDS > thread.scratchLength) throw Error(code::kRange, "Too many ranges.");
  DeviceSlots::Ranges ranges(count);
  const double* numbers = thread.scratch + first * abi::RANGE_FIELDS;
  for (auto& range : ranges) {
    range = {sizeOf(numbers[abi::RANGE_SLOT]), sizeOf(numbers[abi::RANGE_OFFSET]), sizeOf(numbers[abi::RANGE_BYTES])};
    numbers += abi::RANGE_FIELDS;
  }
  return ranges;
}

Napi::Value createDeviceSlots(EnvState& thread, Info info) {
  auto given = info[1].As<Napi::Object>();
  Napi::Value id =
      thread.deviceSlots.add(thread.env, {nullptr, Napi::Persistent(given.Get("wake").As<Napi::Function>())});
  auto wake = [id = sizeOf(id), mailbox = thread.mailbox] {
    mailbox->post([id](Napi::Env env) {
      auto& deviceSlots = EnvState::of(env).deviceSlots.items;
      if (auto found = deviceSlots.find(id); found != deviceSlots.end()) found->second.wake.Call({});
    });
  };
  try {
    DeviceSlots::Options options{given.Get("callbacks").ToBoolean(), given.Get("copyStreams").ToBoolean(),
                                 given.Get("graphs").ToBoolean()};
    auto slots = std::make_unique<DeviceSlots>(streamOf(thread, sizeOf(info[0])), directionOf(given.Get("input")),
                                               directionOf(given.Get("output")), options, wake);
    auto ids = Napi::Object::New(thread.env);
    auto holder = given.Get("wake").As<Napi::Object>();
    ids.Set("deviceSlots", id);
    ids.Set("input", thread.arrays.add(thread.env, {slots->input(), Napi::Weak(holder)}));
    ids.Set("output", thread.arrays.add(thread.env, {slots->output(), Napi::Weak(holder)}));
    thread.deviceSlots.at(sizeOf(id)).slots = std::move(slots);
    thread.hasHadConsumer = true;
    return ids;
  } catch (...) {
    thread.deviceSlots.items.erase(sizeOf(id));
    throw;
  }
}

Napi::Value releaseDeviceSlots(EnvState& thread, Info info) {
  auto entry = thread.deviceSlots.items.extract(sizeOf(info[0]));
  if (entry) thread.runs.cancel(QueuedRuns::on(entry.mapped().slots->compute()));
  return {};
}

// Takes a slot, and how many runs the thread had queued when the job got its chunk.
Napi::Value keepVerdicts(EnvState& thread, Info info) {
  DeviceSlots& slots = slotsOf(thread, info);
  std::uint64_t before = sizeOf(info[2]);
  auto isOfChunk = [before](const QueuedRuns::Entry& run) { return run.number > before; };
  slots.keepVerdicts(sizeOf(info[1]), thread.runs.claim(QueuedRuns::on(slots.compute(), before)),
                     thread.runs.takeChunkWriters(isOfChunk));
  return {};
}

Napi::Value judgeChunk(EnvState& thread, Info info) {
  return listOf(thread.env, slotsOf(thread, info).judge(sizeOf(info[1])), [&](const Verdict::Written& written) {
    return listOf(thread.env, std::array<std::size_t, 3>{written.address, written.bytes, written.rows});
  });
}

Napi::Value copyIn(EnvState& thread, Info info) {
  std::size_t copies = sizeOf(info[1]), zeros = sizeOf(info[2]);
  slotsOf(thread, info)
      .copyIn(rangesOf(thread, 0, copies), rangesOf(thread, copies, zeros), static_cast<unsigned>(sizeOf(info[3])),
              sizeOf(info[4]));
  return {};
}

Napi::Value copyOut(EnvState& thread, Info info) {
  return Napi::Number::New(thread.env, slotsOf(thread, info).copyOut(rangesOf(thread, 0, sizeOf(info[1]))));
}

Napi::Value setRecording(EnvState& thread, Info info) {
  if (info[1].ToBoolean()) {
    slotsOf(thread, info).resumeRecording();
  } else {
    slotsOf(thread, info).stopRecording();
  }
  return {};
}

std::size_t checkSlot(const DeviceSlots& slots, std::size_t slot) {
  if (slot >= slots.slotCount()) throw Error(code::kRange, "No such slot.");
  return slot;
}

Napi::Value beginBody(EnvState& thread, Info info) {
  DeviceSlots& slots = slotsOf(thread, info);
  std::size_t slot = checkSlot(slots, sizeOf(info[1]));
  thread.body.emplace(slots.compute(), slots.buffers(), slot);
  if (thread.lastBody) thread.lastBody->moveTo(slot);
  thread.calls = 0;
  return {};
}

Napi::Value endBody(EnvState& thread, Info) {
  auto body = std::exchange(thread.body, std::nullopt);
  // This call has been counted too.
  bool isRepeatable = body && thread.calls == body->size() + 1 && (!thread.lastBody || thread.lastBody == body);
  thread.lastBody = std::move(body);
  return Napi::Boolean::New(thread.env, isRepeatable);
}

// Takes how many slots' numbers lie at the start of the scratch.
Napi::Value repeatBody(EnvState& thread, Info info) {
  DeviceSlots& slots = slotsOf(thread, info);
  RecordedBody& body = thread.lastBody.value();
  for (std::size_t i = 0, count = std::min(sizeOf(info[1]), thread.scratchLength); i < count; i++) {
    body.moveTo(checkSlot(slots, sizeOf(thread.scratch[i])));
    body.enqueue(slots.compute());
  }
  return {};
}

Napi::Value forgetBody(EnvState& thread, Info) {
  thread.body.reset();
  thread.lastBody.reset();
  return {};
}

Napi::Value copyLate(EnvState& thread, Info info) {
  slotsOf(thread, info).copyLate(rangesOf(thread, 0, sizeOf(info[1])));
  return {};
}

Napi::Value released(EnvState& thread, Info info) {
  auto count = slotsOf(thread, info).released(sizeOf(info[1]) ? DeviceSlots::kLate : DeviceSlots::kMain);
  return Napi::Number::New(thread.env, static_cast<std::int32_t>(count));
}

Napi::Value arm(EnvState& thread, Info info) {
  slotsOf(thread, info).arm();
  return {};
}

// Leaves the times at the start of the scratch.
Napi::Value takeTiming(EnvState& thread, Info info) {
  auto timing = slotsOf(thread, info).takeTiming();
  if (timing) std::copy(timing->begin(), timing->end(), thread.scratch);
  return Napi::Boolean::New(thread.env, timing.has_value());
}

Napi::Value yieldCore(EnvState&, Info) {
  std::this_thread::yield();
  return {};
}

}  // namespace

void defineDeviceSlots(Napi::Object exports) {
  define(exports, "createDeviceSlots", createDeviceSlots);
  define(exports, "releaseDeviceSlots", releaseDeviceSlots);
  define(exports, "copyIn", copyIn);
  define(exports, "copyOut", copyOut);
  define(exports, "setRecording", setRecording);
  define(exports, "beginBody", beginBody);
  define(exports, "endBody", endBody);
  define(exports, "repeatBody", repeatBody);
  define(exports, "forgetBody", forgetBody);
  define(exports, "copyLate", copyLate);
  define(exports, "keepVerdicts", keepVerdicts);
  define(exports, "judgeChunk", judgeChunk);
  define(exports, "released", released);
  define(exports, "arm", arm);
  define(exports, "takeTiming", takeTiming);
  define(exports, "yieldCore", yieldCore);
}

}  // namespace pinring
