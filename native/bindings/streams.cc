#include "bindings/env_state.h"
#include "core/memops/words.h"

namespace pinring {
namespace {

Napi::Value takeStream(EnvState& thread, Info info) {
  Device& device = deviceOf(info[0]);
  device.checkFault();
  auto lease = device.streams.take(static_cast<Priority>(sizeOf(info[1]) % 3), info[2].ToBoolean());
  Stream* stream = lease.get();
  stream->tracked = info[3].ToBoolean();
  return thread.streams.add(thread.env, {stream, std::move(lease)});
}

Napi::Value legacyStream(EnvState& thread, Info info) {
  return thread.streams.add(thread.env, {&deviceOf(info[0]).streams.legacy(), nullptr});
}

Napi::Value streamNumber(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  return Napi::Number::New(thread.env, stream.id);
}

Napi::Value releaseStream(EnvState& thread, Info info) {
  thread.streams.items.erase(sizeOf(info[0]));
  return {};
}

Napi::Value synchronizeStream(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  return thread.whenDone({stream.addPoint()}, thread.runs.claim(QueuedRuns::on(stream)));
}

Napi::Value record(EnvState& thread, Info info) {
  return thread.events.add(thread.env, streamOf(thread, sizeOf(info[0])).addPoint(true));
}

Napi::Value waitEvent(EnvState& thread, Info info) {
  streamOf(thread, sizeOf(info[0])).wait(thread.events.at(sizeOf(info[1])));
  return {};
}

Napi::Value synchronizeEvent(EnvState& thread, Info info) {
  return thread.whenDone({thread.events.at(sizeOf(info[0]))});
}

Napi::Value isEventDone(EnvState& thread, Info info) {
  return Napi::Boolean::New(thread.env, thread.events.at(sizeOf(info[0]))->isDone());
}

Napi::Value elapsedMs(EnvState& thread, Info info) {
  PointPtr earlier = thread.events.at(sizeOf(info[0])), later = thread.events.at(sizeOf(info[1]));
  return Napi::Number::New(thread.env, later->stream.device.driver().elapsedMs(earlier->event(), later->event()));
}

Napi::Value releaseEvent(EnvState& thread, Info info) {
  thread.events.items.erase(sizeOf(info[0]));
  return {};
}

// Takes the words' memory, and abi::WORD_FIELDS numbers for each operation.
Napi::Value wordOps(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  auto targets = info[1].As<Napi::Array>();
  Bytes packed = bytesOf(info[2]);

  struct Target {
    Place place;
    Address address;
    std::uint8_t* host;
  };
  std::vector<Target> resolved;
  std::vector<Use> uses;
  for (std::uint32_t i = 0; i < targets.Length(); i++) {
    auto place = placeOf(thread, targets.Get(i), 0, 0);
    if (!place) throw Error(code::kType, "A word is in pageable memory. Make it with pinned(), or pin() its buffer.");
    auto* pinned = dynamic_cast<HostMemory*>(place->memory.get());
    resolved.push_back({*place, place->memory->addressOn(stream.device), pinned ? pinned->host : nullptr});
    uses.push_back({place->memory, Access::kWord});
  }

  std::vector<Word> words;
  auto* numbers = reinterpret_cast<const std::uint64_t*>(packed.data);
  for (std::size_t left = packed.size / 8 / abi::WORD_FIELDS; left > 0; left--, numbers += abi::WORD_FIELDS) {
    const Target& target = resolved.at(numbers[abi::WORD_TARGET]);
    std::size_t offset = target.place.offset + numbers[abi::WORD_OFFSET];
    unsigned bytes = numbers[abi::WORD_BYTES] == 8 ? 8 : 4;
    if (offset + bytes > target.place.memory->bytes) throw Error(code::kRange, "A word lies outside its array.");
    if ((target.address + offset) % bytes) {
      throw Error(code::kRange, "A word is misaligned: it must lie at a multiple of its size.");
    }
    auto compare = numbers[abi::WORD_COMPARE] < abi::WORD_WRITE
                       ? std::optional(static_cast<Compare>(numbers[abi::WORD_COMPARE]))
                       : std::nullopt;
    if (compare) target.place.memory->beginWatching();
    void* host = target.host ? target.host + offset : nullptr;
    auto& log = target.place.memory->words;
    words.push_back({{target.address + offset, numbers[abi::WORD_VALUE], bytes, compare}, host, log, log->epoch});
  }
  Ordered ordered(stream, uses);
  enqueueWords(stream, words, thread.owner);
  return {};
}

}  // namespace

void defineStreams(Napi::Object exports) {
  define(exports, "takeStream", takeStream);
  define(exports, "legacyStream", legacyStream);
  define(exports, "streamNumber", streamNumber);
  define(exports, "releaseStream", releaseStream);
  define(exports, "synchronizeStream", synchronizeStream);
  define(exports, "record", record);
  define(exports, "waitEvent", waitEvent);
  define(exports, "synchronizeEvent", synchronizeEvent);
  define(exports, "isEventDone", isEventDone);
  define(exports, "elapsedMs", elapsedMs);
  define(exports, "releaseEvent", releaseEvent);
  define(exports, "wordOps", wordOps);
}

}  // namespace pinring
