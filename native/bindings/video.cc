#include <map>

#include "bindings/env_state.h"
#include "media/nvdec.h"

namespace pinring {
namespace {

// The kernels that videoFrames() has loaded on one thread, for its worker to use.
struct Lent {
  std::mutex mutex;
  std::map<Id, std::weak_ptr<Kernel>> kernels;
  Id last = 0;
}& lent = *new Lent;

Napi::Value lendKernel(EnvState& thread, Info info) {
  std::lock_guard lock(lent.mutex);
  for (auto it = lent.kernels.begin(); it != lent.kernels.end();) {
    it = it->second.expired() ? lent.kernels.erase(it) : std::next(it);
  }
  lent.kernels[++lent.last] = thread.kernels.at(sizeOf(info[0]));
  return Napi::Number::New(thread.env, static_cast<double>(lent.last));
}

video::FrameResizer resizerOf(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  const Id id = sizeOf(given.Get("kernel"));
  const auto target = recordsOf<images::Target>(given.Get("target")).at(0);
  std::lock_guard lock(lent.mutex);
  auto kernel = lent.kernels[id].lock();
  if (!kernel) throw Error(code::kClosed, "The video's reader has ended.");
  return {kernel, target};
}

Place placeOfArray(EnvState& thread, Napi::Value value, std::size_t bytes) {
  const auto array = value.As<Napi::Object>();
  return placeOf(thread, array.Get("handle"), sizeOf(array.Get("byteOffset")), bytes).value();
}

// For each codec and number of bits, how many engines decode it.
Napi::Value countVideoEngines(EnvState& thread, Info info) {
  std::vector<std::pair<int, unsigned>> kinds;
  forEach(info[2], [&](Napi::Object it) { kinds.emplace_back(sizeOf(it.Get("codec")), sizeOf(it.Get("bits"))); });
  return thread.inBackground([device = &deviceOf(info[0]), path = stringOf(info[1]), kinds]() -> Answer {
    nvdec::open(path);
    std::vector<double> counts;
    for (auto [codec, bits] : kinds) {
      const auto found = nvdec::capabilities(*device, codec, nvcuvid::k420, bits);
      counts.push_back(found.isSupported ? std::max<int>(found.engines, 1) : 0);
    }
    return [counts](Napi::Env env) { return listOf(env, counts); };
  });
}

Napi::Value openVideoDecoder(EnvState& thread, Info info) {
  return thread.videoDecoders.add(thread.env, nvdec::Decoder::create(resizerOf(info[0]), thread.owner));
}

Napi::Value decodeVideo(EnvState& thread, Info info) {
  const auto given = info[1].As<Napi::Object>();
  auto feed = std::make_shared<nvdec::Feed>();
  feed->codec = sizeOf(given.Get("codec"));
  feed->appearance = recordsOf<video::Appearance>(given.Get("appearance")).at(0);
  feed->isFirst = given.Get("isFirst").ToBoolean();
  feed->isLast = given.Get("isLast").ToBoolean();
  auto decoder = thread.videoDecoders.at(sizeOf(info[0]));
  forEach(given.Get("packets"), [&](Napi::Object packet) {
    std::optional<Place> slot;
    if (packet.Get("slot").IsObject()) slot = placeOfArray(thread, packet.Get("slot"), decoder->slotBytes());
    const long long rank = sizeOf(packet.Get("rank"));
    feed->packets.push_back({recordsOf<std::uint8_t>(packet.Get("bytes")), rank, slot});
  });
  return thread.inBackground([decoder, feed]() -> Answer {
    return [progress = decoder->decode(*feed)](Napi::Env env) {
      auto answer = Napi::Object::New(env);
      answer.Set("shown", static_cast<double>(progress.shown));
      if (progress.error) answer.Set("error", EnvState::of(env).toJs(*progress.error));
      return answer;
    };
  });
}

// For a frame in an array, whose three planes have no gaps.
Napi::Value resizeVideoFrame(EnvState& thread, Info info) {
  const video::FrameResizer resizer = resizerOf(info[1]);
  const auto given = info[2].As<Napi::Object>();
  const int width = sizeOf(given.Get("width")), height = sizeOf(given.Get("height"));
  const int bytes = sizeOf(given.Get("sampleBytes"));
  const bool isSubsampled = given.Get("isSubsampled").ToBoolean();
  const std::size_t area = std::size_t(width) * height;
  const std::size_t chroma = isSubsampled ? std::size_t((width + 1) / 2) * ((height + 1) / 2) : area;
  const Place samples = placeOfArray(thread, given.Get("samples"), (area + 2 * chroma) * bytes);
  const Place slot = placeOfArray(thread, given.Get("slot"), resizer.slotBytes());

  Stream& stream = streamOf(thread, sizeOf(info[0]));
  const Address address = samples.memory->addressOn(stream.device) + samples.offset;
  const auto layout = isSubsampled ? video::Surface::kPlanar420 : video::Surface::kPlanar444;
  // Slots share allocations, so to be ordered by this one would make all decoders take turns.
  Use uses[] = {{samples.memory, Access::kRead}, {slot.memory, Access::kWord}};
  resizer.prepare({address, layout, bytes, width * bytes, height, 0, 0, width, height},
                  recordsOf<video::Appearance>(given.Get("appearance")).at(0), slot, [&](const KernelLaunch& launch) {
                    stream.enqueue({launch, uses});
                  });
  return {};
}

}  // namespace

void defineVideo(Napi::Object exports) {
  define(exports, "lendKernel", lendKernel);
  define(exports, "countVideoEngines", countVideoEngines);
  define(exports, "openVideoDecoder", openVideoDecoder);
  define(exports, "decodeVideo", decodeVideo);
  define(exports, "resizeVideoFrame", resizeVideoFrame);
}

}  // namespace pinring
