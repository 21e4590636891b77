// <cuComplex.h> for the CPU device. Quotients and sizes are scaled as CUDA's are, so that they round alike.
#pragma once

#define PINRING_COMPLEX(Complex, Real, f)                                                                  \
  typedef Real##2 Complex;                                                                                 \
  inline Complex make_##Complex(Real re, Real im) { return {re, im}; }                                     \
  inline Real cuCreal##f(Complex a) { return a.x; }                                                        \
  inline Real cuCimag##f(Complex a) { return a.y; }                                                        \
  inline Complex cuConj##f(Complex a) { return {a.x, -a.y}; }                                              \
  inline Complex cuCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }                        \
  inline Complex cuCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }                        \
  inline Complex cuCmul##f(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  inline Complex cuCfma##f(Complex a, Complex b, Complex c) {                                              \
    return {a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x};                                     \
  }                                                                                                        \
  inline Complex cuCdiv##f(Complex a, Complex b) {                                                         \
    const Real scale = 1 / (fabs(b.x) + fabs(b.y));                                                        \
    a = {a.x * scale, a.y * scale}, b = {b.x * scale, b.y * scale};                                        \
    const Real inverse = 1 / (b.x * b.x + b.y * b.y);                                                      \
    return {(a.x * b.x + a.y * b.y) * inverse, (a.y * b.x - a.x * b.y) * inverse};                         \
  }                                                                                                        \
  inline Real cuCabs##f(Complex a) {                                                                       \
    const bool isWide = fabs(a.x) > fabs(a.y);                                                             \
    const Real large = fabs(isWide ? a.x : a.y), small = fabs(isWide ? a.y : a.x), ratio = small / large;  \
    return large == 0 || isinf(large) || isinf(small) ? large + small : large * sqrt(1 + ratio * ratio);   \
  }
PINRING_COMPLEX(cuFloatComplex, float, f)
PINRING_COMPLEX(cuDoubleComplex, double, )

typedef cuFloatComplex cuComplex;
inline cuComplex make_cuComplex(float re, float im) { return {re, im}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuComplex a) { return {a.x, a.y}; }
inline cuComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
