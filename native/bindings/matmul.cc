#include "bindings/env_state.h"
#include "math/cublas.h"

namespace pinring {
namespace {

cpu::FloatType floatTypeOf(const std::string& cName) {
  if (cName == "__half") return cpu::FloatType::kFloat16;
  if (cName == "__nv_bfloat16") return cpu::FloatType::kBfloat16;
  return cName == "float" ? cpu::FloatType::kFloat32 : cpu::FloatType::kFloat64;
}

Napi::Value matmul(EnvState& thread, Info info) {
  Stream& stream = streamOf(thread, sizeOf(info[0]));
  auto given = info[1].As<Napi::Object>();
  auto number = [&](const char* name) { return sizeOf(given.Get(name)); };
  std::size_t m = number("m"), n = number("n"), k = number("k");
  cpu::FloatType type = floatTypeOf(stringOf(given.Get("cName")));
  std::vector<Use> uses;
  auto operand = [&](const char* name, const char* offset, std::size_t length, Access access) {
    Place place = placeOf(thread, given.Get(name), number(offset), length * cpu::bytesOf(type)).value();
    uses.push_back(place.use(access, length * cpu::bytesOf(type)));
    return place.memory->addressOn(stream.device) + place.offset;
  };
  cpu::Matmul product{operand("a", "aOffset", m * k, Access::kRead),
                      operand("b", "bOffset", k * n, Access::kRead),
                      operand("c", "cOffset", m * n, Access::kOverwrite),
                      static_cast<int>(m),
                      static_cast<int>(n),
                      static_cast<int>(k),
                      given.Get("transposeA").ToBoolean(),
                      given.Get("transposeB").ToBoolean(),
                      type};
  enqueueMatmul(stream, product, uses, stringOf(info[2]));
  return {};
}

}  // namespace

void defineMatmul(Napi::Object exports) { define(exports, "matmul", matmul); }

}  // namespace pinring
