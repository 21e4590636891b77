#include "media/images.h"

#include <cstring>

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
  auto place = [&](const char* name, std::size_t bytes) {
    auto part = given.Get(name).As<Napi::Object>();
    return placeOf(thread, part.Get("handle"), sizeOf(part.Get("byteOffset")), bytes).value();
  };

  images::Target target;
  Bytes words = bytesOf(decoder.Get("target"));
  if (words.size != sizeof target) throw Error(code::kRange, "Bad target.");
  std::memcpy(&target, words.data, sizeof target);
  std::size_t files = sizeOf(given.Get("files")), valueBytes = sizeOf(given.Get("valueBytes"));
  std::size_t pixelBytes = files * 3 * target.width * target.height * target.elementBytes;
  images::Batch batch{thread.kernels.at(sizeOf(decoder.Get("resize").As<Napi::Object>().Get("handle"))),
                      target,
                      sizeOf(decoder.Get("maxPixels")),
                      decoder.Get("hardware").ToBoolean(),
                      &caller,
                      files,
                      valueBytes,
                      place("values", valueBytes),
                      place("offsets", (files + 1) * sizeof(std::int32_t)),
                      place("earlyPixels", pixelBytes),
                      place("earlyOk", files)};
  Stream& ahead = streamOf(thread, sizeOf(decoder.Get("stream")));
  // Arrays do not order an untracked stream with the decoder's, so then the two take turns.
  auto handOver = [&caller](Stream& from, Stream& to) {
    if (!caller.tracked) to.wait(from.addPoint());
  };
  handOver(caller, ahead);
  images::enqueueDecode(ahead, batch);
  handOver(ahead, caller);
  copy(caller, place("pixels", pixelBytes), batch.pixels, pixelBytes);
  copy(caller, place("ok", files), batch.ok, files);
  handOver(caller, ahead);
  // A slot's release waits for the readers of its arrays, so this keeps it until its files have been read.
  Use uses[] = {{place("deviceValues", 0).memory, Access::kRead}};
  noteUses(caller, uses);
  return {};
}

}  // namespace

void defineImages(Napi::Object exports) {
  define(exports, "openJpeg", openJpeg);
  define(exports, "decodeImages", decodeImages);
}

}  // namespace pinring
