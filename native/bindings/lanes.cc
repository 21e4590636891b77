#include <thread>

#include "bindings/thread.h"

namespace pinring {
namespace {

Lane& laneOf(Thread& thread, Info info) { return *thread.lanes.at(sizeOf(info[0])).lane; }

// Takes a view of each slot.
Lane::Side sideOf(Napi::Value value) {
  auto views = value.As<Napi::Array>();
  Lane::Side side{0, {}};
  for (std::uint32_t i = 0; i < views.Length(); i++) {
    Bytes slot = bytesOf(views.Get(i));
    auto memory = HostMemory::find(slot.data, slot.size);
    if (!memory) throw Error(code::kClosed, "The pipeline's slots are no longer page-locked.");
    side.slotBytes = slot.size;
    side.slots.emplace_back(memory, slot.data - memory->host);
  }
  return side;
}

// The scratch holds three numbers for each range.
Lane::Ranges rangesOf(Thread& thread, std::size_t first, std::size_t count) {
  if ((first + count) * 3 > thread.scratchLength) throw Error(code::kRange, "Too many ranges.");
  Lane::Ranges ranges(count);
  const double* numbers = thread.scratch + first * 3;
  for (auto& range : ranges) {
    range = {sizeOf(numbers[0]), sizeOf(numbers[1]), sizeOf(numbers[2])};
    numbers += 3;
  }
  return ranges;
}

Napi::Value createLane(Thread& thread, Info info) {
  auto given = info[1].As<Napi::Object>();
  Napi::Value id = thread.lanes.add(thread.env, {nullptr, Napi::Persistent(given.Get("wake").As<Napi::Function>())});
  auto wake = [id = sizeOf(id), mailbox = thread.mailbox] {
    mailbox->post([id](Napi::Env env) {
      auto& lanes = Thread::of(env).lanes.items;
      if (auto found = lanes.find(id); found != lanes.end()) found->second.wake.Call({});
    });
  };
  try {
    Lane::Options options{given.Get("poll").ToBoolean(), given.Get("copyStreams").ToBoolean()};
    auto lane = std::make_unique<Lane>(streamOf(thread, sizeOf(info[0])), sideOf(given.Get("input")),
                                       sideOf(given.Get("output")), options, wake);
    auto ids = Napi::Object::New(thread.env);
    auto holder = given.Get("wake").As<Napi::Object>();
    ids.Set("lane", id);
    ids.Set("input", thread.arrays.add(thread.env, {lane->input(), Napi::Weak(holder)}));
    ids.Set("output", thread.arrays.add(thread.env, {lane->output(), Napi::Weak(holder)}));
    thread.lanes.at(sizeOf(id)).lane = std::move(lane);
    return ids;
  } catch (...) {
    thread.lanes.items.erase(sizeOf(id));
    throw;
  }
}

Napi::Value releaseLane(Thread& thread, Info info) {
  thread.lanes.items.erase(sizeOf(info[0]));
  return {};
}

Napi::Value copyIn(Thread& thread, Info info) {
  std::size_t copies = sizeOf(info[1]), zeros = sizeOf(info[2]);
  laneOf(thread, info)
      .copyIn(rangesOf(thread, 0, copies), rangesOf(thread, copies, zeros), info[3].ToBoolean(), info[4].ToBoolean());
  return {};
}

Napi::Value copyOut(Thread& thread, Info info) {
  laneOf(thread, info).copyOut(rangesOf(thread, 0, sizeOf(info[1])));
  return {};
}

Napi::Value copyLate(Thread& thread, Info info) {
  laneOf(thread, info).copyLate(rangesOf(thread, 0, sizeOf(info[1])));
  return {};
}

Napi::Value released(Thread& thread, Info info) {
  auto count = laneOf(thread, info).released(sizeOf(info[1]) ? Lane::kLate : Lane::kMain);
  return Napi::Number::New(thread.env, static_cast<std::int32_t>(count));
}

Napi::Value arm(Thread& thread, Info info) {
  laneOf(thread, info).arm();
  return {};
}

// Leaves the times at the start of the scratch.
Napi::Value takeTiming(Thread& thread, Info info) {
  auto timing = laneOf(thread, info).takeTiming();
  if (timing) std::copy(timing->begin(), timing->end(), thread.scratch);
  return Napi::Boolean::New(thread.env, timing.has_value());
}

Napi::Value yieldCore(Thread&, Info) {
  std::this_thread::yield();
  return {};
}

}  // namespace

void defineLanes(Napi::Object exports) {
  define(exports, "createLane", createLane);
  define(exports, "releaseLane", releaseLane);
  define(exports, "copyIn", copyIn);
  define(exports, "copyOut", copyOut);
  define(exports, "copyLate", copyLate);
  define(exports, "released", released);
  define(exports, "arm", arm);
  define(exports, "takeTiming", takeTiming);
  define(exports, "yieldCore", yieldCore);
}

}  // namespace pinring
