// <cuda_fp16.h> for the CPU device, and the rounding that it shares with <cuda_bf16.h>.
#pragma once

namespace pinring_cpu {

// A 16-bit float with `fraction` bits after the point.
template <int fraction>
struct Narrow {
  static constexpr int bias = (1 << (14 - fraction)) - 1, dropped = 52 - fraction;
  static constexpr unsigned infinity = (2 * bias + 1) << fraction;

  static double power(int exponent) { return bitsAs<double>(uint64_t(1023 + exponent) << 52); }

  static float value(unsigned bits) {
    if (fraction == 7) return bitsAs<float>(bits << 16);
    const unsigned rest = bits & 0x7fff, rebias = rest < infinity ? 127 - 15 : 255 - 31;
    const float size = rest < 0x400 ? rest * 0x1p-24f : bitsAs<float>((rest << 13) + (rebias << 23));
    return bits & 0x8000 ? -size : size;
  }

  static unsigned short nearest(double x) {
    const unsigned sign = signbit(x) ? 0x8000 : 0;
    const double size = fabs(x);
    if (x != x) return 0x7fff;
    if (size < power(1 - bias)) return sign | unsigned(rint(size * power(bias - 1 + fraction)));
    const uint64_t bits = bitsAs<uint64_t>(size) - (uint64_t(1023 - bias) << 52);
    const uint64_t even = (bits + (1ull << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    return sign | (even < infinity ? even : infinity);
  }

  // Toward zero (0), up (1) or down (-1).
  static unsigned short directed(double x, int direction) {
    const unsigned short bits = nearest(x);
    const bool outward = direction != 0 && (direction > 0) == (x > 0);
    const double size = fabs(value(bits));
    return outward ? bits + (size < fabs(x)) : bits - (size > fabs(x));
  }
};

// A double that rounds to 16 bits as the exact `rounded + error` would: its last bit is set if it is not exact.
inline double oddSum(double rounded, double error) {
  const uint64_t bits = bitsAs<uint64_t>(rounded);
  if (!(fabs(error) > 0)) return rounded;
  return bitsAs<double>((bits - ((error < 0) != (rounded < 0))) | 1);
}

inline double oddFma(double x, double y, double z) {
  const double product = x * y, sum = product + z, part = sum - product;
  return oddSum(sum, (product - (sum - part)) + (z - part));
}

template <class Number>
inline double oddDouble(Number x) {
  if constexpr (sizeof x == 8 && Number(0.5) == 0) return oddSum(x, __int128(x) - __int128(double(x)));
  return x;
}

}  // namespace pinring_cpu

#define PINRING_ONE __half
#define PINRING_TWO __half2
#define PINRING_WORD half
#define PINRING_FRACTION 10
#include "pinring_narrow.cuh"
typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;

#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(1)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
