#include "bindings/env_state.h"
#include "math/cufft.h"

namespace pinring {
namespace {

Napi::Value fft(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  std::size_t size = sizeOf(info[5]), rows = sizeOf(info[6]);
  bool isReal = info[7].ToBoolean();
  std::size_t bytesIn = rows * size * (isReal ? 4 : 8), bytesOut = rows * (isReal ? size / 2 + 1 : size) * 8;
  Place from = placeOf(thread, info[1], sizeOf(info[2]), bytesIn).value();
  Place to = placeOf(thread, info[3], sizeOf(info[4]), bytesOut).value();
  Fft transform{from.memory->addressOn(stream.device) + from.offset,
                to.memory->addressOn(stream.device) + to.offset,
                static_cast<int>(size),
                static_cast<int>(rows),
                isReal,
                info[8].As<Napi::Number>().Int32Value()};
  Use uses[] = {from.use(Access::kRead, bytesIn), to.use(Access::kOverwrite, bytesOut)};
  enqueueFft(stream, transform, uses, stringOf(info[9]));
  return {};
}

}  // namespace

void defineFft(Napi::Object exports) { define(exports, "fft", fft); }

}  // namespace pinring
