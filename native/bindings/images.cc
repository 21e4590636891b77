#include "media/images.h"

#include "bindings/env_state.h"

namespace pinring {
namespace {

Napi::Value openJpeg(EnvState& thread, Info info) {
  bool preferHardware = info[2].ToBoolean();
  return thread.inBackground([device = &deviceOf(info[0]), path = stringOf(info[1]), preferHardware]() -> Answer {
    bool usesHardware = images::openLibrary(*device, path, preferHardware);
    return [usesHardware](Napi::Env env) { return Napi::Boolean::New(env, usesHardware); };
  });
}

// Decodes on the decoder's own stream, into its own arrays. So it can run ahead of the caller's stream, where the
// results of the call before may still be in use, and which then copies them.
Napi::Value decodeImages(EnvState& thread, Info info) {
  Stream& caller = streamOf(thread, sizeOf(info[0]));
  auto decoder = info[1].As<Napi::Object>(), given = info[2].As<Napi::Object>();
  auto place = [&](Napi::Object owner, const char* name, std::size_t bytes) {
    auto part = owner.Get(name).As<Napi::Object>();
    return placeOf(thread, part.Get("handle"), sizeOf(part.Get("byteOffset")), bytes).value();
  };

  images::Batch batch{};
  batch.resizer.kernel = thread.kernels.at(sizeOf(decoder.Get("resize").As<Napi::Object>().Get("handle")));
  batch.resizer.target = recordsOf<images::Target>(decoder.Get("target")).at(0);
  batch.maxPixels = sizeOf(decoder.Get("maxPixels"));
  batch.preferHardware = decoder.Get("hardware").ToBoolean();
  batch.reader = &caller;
  batch.files = sizeOf(given.Get("files"));
  batch.valueBytes = sizeOf(given.Get("valueBytes"));
  batch.values = place(given, "values", batch.valueBytes);
  batch.offsets = place(given, "offsets", (batch.files + 1) * sizeof(std::int32_t));
  batch.regions = recordsOf<images::Region>(given.Get("regions"));

  const std::size_t count = batch.images();
  const std::tuple<const char*, Place&, std::size_t> results[] = {
      {"pixels", batch.results.pixels, count * batch.resizer.imageBytes()},
      {"ok", batch.results.ok, count},
      {"reasons", batch.results.reasons, count},
      {"geometry", batch.results.geometry, count * sizeof(images::Picture::geometry)}};
  for (auto& [name, early, bytes] : results) early = place(given.Get("early").As<Napi::Object>(), name, bytes);

  Stream& ahead = streamOf(thread, sizeOf(decoder.Get("stream")));
  // Arrays do not order an untracked stream with the decoder's, so then the two take turns.
  auto handOver = [&caller](Stream& from, Stream& to) {
    if (!caller.tracked) to.wait(from.addPoint());
  };
  handOver(caller, ahead);
  thread.runs.add(caller, images::enqueueDecode(ahead, batch), false, false);
  handOver(ahead, caller);
  for (auto& [name, early, bytes] : results) {
    copy(caller, place(given.Get("out").As<Napi::Object>(), name, bytes), early, bytes);
  }
  handOver(caller, ahead);
  // A slot's release waits for the readers of its arrays, so this keeps it until its files have been read.
  Use uses[] = {{place(given, "deviceValues", 0).memory, Access::kRead}};
  noteUses(caller, uses);
  return {};
}

}  // namespace

void defineImages(Napi::Object exports) {
  define(exports, "openJpeg", openJpeg);
  define(exports, "decodeImages", decodeImages);
}

}  // namespace pinring
