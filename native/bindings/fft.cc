#include "bindings/env_state.h"
#include "math/cufft.h"

namespace pinring {
namespace {

Napi::Value fft(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  std::size_t size = sizeOf(info[5]), rows = sizeOf(info[6]);
  bool isReal = info[7].ToBoolean();
  Place from = placeOf(thread, info[1], sizeOf(info[2]), rows * size * (isReal ? 4 : 8)).value();
  Place to = placeOf(thread, info[3], sizeOf(info[4]), rows * (isReal ? size / 2 + 1 : size) * 8).value();
  Fft transform{from.memory->addressOn(stream.device) + from.offset,
                to.memory->addressOn(stream.device) + to.offset,
                static_cast<int>(size),
                static_cast<int>(rows),
                isReal,
                info[8].As<Napi::Number>().Int32Value()};
  Use uses[] = {{from.memory, Access::kRead, from.offset}, {to.memory, Access::kWrite, to.offset}};
  enqueueFft(stream, transform, uses, stringOf(info[9]));
  return {};
}

}  // namespace

void defineFft(Napi::Object exports) { define(exports, "fft", fft); }

}  // namespace pinring
