#include "models/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/device_memory.h"

namespace pinring::onnx {
namespace {

enum FloatType { kFloat32 = 1, kFloat16 = 10, kFloat64 = 11, kBfloat16 = 16 };

template <class T>
T load(const std::uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

double floatAt(int type, const std::uint8_t* at) {
  if (type == kFloat32) return load<float>(at);
  if (type == kFloat64) return load<double>(at);
  const int bits = load<std::uint16_t>(at), fractionBits = type == kFloat16 ? 10 : 7;
  const int top = 0x7fff >> fractionBits, exponent = (bits & 0x7fff) >> fractionBits;
  const int one = 1 << fractionBits, fraction = bits & (one - 1);
  const double size = exponent == top ? (fraction ? NAN : INFINITY)
                                      : std::ldexp(exponent ? one + fraction : fraction,
                                                   std::max(exponent, 1) - top / 2 - fractionBits);
  return bits & 0x8000 ? -size : size;
}

}  // namespace

std::size_t elementBytes(int type) {
  constexpr std::size_t kSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
  return static_cast<std::size_t>(type) < std::size(kSizes) ? kSizes[type] : 0;
}

std::size_t bytesOf(int type, const Dimensions& shape) {
  std::size_t bytes = elementBytes(type);
  for (std::int64_t size : shape) bytes *= size;
  return bytes;
}

void copyOnHost(Address to, const Tensor& from) {
  if (from.bytes > 0) std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from.address), from.bytes);
}

Buffer::Buffer(Device& on, std::size_t size, StreamHandle stream)
    : device(on), bytes(std::max<std::size_t>(size, 256)), address(on.driver().allocate(bytes, stream)) {}

Buffer::~Buffer() {
  trimLater(bytes);
  freeAfter(device, address, Fence());
}

bool Contents::agreesWith(const Contents& other, double tolerance) const {
  if (shape != other.shape || bytes.size() != other.bytes.size()) return false;
  if (bytes == other.bytes) return true;
  if (type != kFloat32 && type != kFloat16 && type != kFloat64 && type != kBfloat16) return false;
  double largest = 0, widestGap = 0;
  for (std::size_t at = 0; at < bytes.size(); at += elementBytes(type)) {
    double a = floatAt(type, &bytes[at]), b = floatAt(type, &other.bytes[at]);
    if (std::isfinite(a) && std::isfinite(b)) {
      largest = std::max(largest, std::abs(a));
      widestGap = std::max(widestGap, std::abs(a - b));
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return false;
    }
  }
  double rounding = type == kBfloat16 ? 0x1p-6 : type == kFloat16 ? 0x1p-9 : 0x1p-16;
  return widestGap <= std::max(tolerance, rounding) * largest;
}

}  // namespace pinring::onnx
