// CUDA's maths library and intrinsics, on the compiler's built-ins and the host's libm.

namespace pinring_cpu {
// Integers go to the double overload, unless the other argument is a float.
float common(float);
template <class T> double common(T);
template <class T, class U> using Common = decltype(common(+T() + +U()));
template <class... T> using Promoted = decltype((... + double(T())));

// Spelled out, since the built-ins become calls on x86, and do not put -0 below +0 as a GPU does.
template <class Bits, class T>
inline T least(T x, T y) {
  return x == y ? bitsAs<T>(bitsAs<Bits>(x) | bitsAs<Bits>(y)) : x < y || y != y ? x : y;
}
template <class Bits, class T>
inline T greatest(T x, T y) {
  return x == y ? bitsAs<T>(bitsAs<Bits>(x) & bitsAs<Bits>(y)) : x > y || y != y ? x : y;
}
}  // namespace pinring_cpu

#define PINRING_UNARY_OVERLOADS(Result, name)                      \
  inline auto name(float x) { return name##f(x); }                 \
  template <class T, class = pinring_cpu::Promoted<T>>             \
  inline Result name(T x) { return name(double(x)); }
#define PINRING_UNARY_TO(Float, Double, name)                      \
  inline Float name##f(float x) { return __builtin_##name##f(x); } \
  inline Double name(double x) { return __builtin_##name(x); }     \
  PINRING_UNARY_OVERLOADS(Double, name)
#define PINRING_UNARY(name) PINRING_UNARY_TO(float, double, name)
#define PINRING_DERIVED(name, ...)                                 \
  inline double name(double x) { return __VA_ARGS__; }             \
  inline float name##f(float x) { return name(double(x)); }        \
  PINRING_UNARY_OVERLOADS(double, name)
#define PINRING_BINARY_AS(name, forFloat, forDouble)               \
  inline float name##f(float x, float y) { return forFloat; }      \
  inline float name(float x, float y) { return forFloat; }         \
  inline double name(double x, double y) { return forDouble; }     \
  template <class T, class U, class = pinring_cpu::Promoted<T, U>> \
  inline auto name(T x, U y) { return name(pinring_cpu::Common<T, U>(x), pinring_cpu::Common<T, U>(y)); }
#define PINRING_BINARY(name) PINRING_BINARY_AS(name, __builtin_##name##f(x, y), __builtin_##name(x, y))

PINRING_UNARY(sqrt) PINRING_UNARY(cbrt) PINRING_UNARY(fabs) PINRING_UNARY(erf) PINRING_UNARY(erfc)
PINRING_UNARY(exp) PINRING_UNARY(exp2) PINRING_UNARY(expm1) PINRING_UNARY(tgamma) PINRING_UNARY(lgamma)
PINRING_UNARY(log) PINRING_UNARY(log2) PINRING_UNARY(log10) PINRING_UNARY(log1p) PINRING_UNARY(logb)
PINRING_UNARY(sin) PINRING_UNARY(cos) PINRING_UNARY(tan) PINRING_UNARY(asin) PINRING_UNARY(acos) PINRING_UNARY(atan)
PINRING_UNARY(sinh) PINRING_UNARY(cosh) PINRING_UNARY(tanh)
PINRING_UNARY(asinh) PINRING_UNARY(acosh) PINRING_UNARY(atanh)
PINRING_UNARY(floor) PINRING_UNARY(ceil) PINRING_UNARY(trunc) PINRING_UNARY(round)
PINRING_UNARY(rint) PINRING_UNARY(nearbyint) PINRING_UNARY_TO(int, int, ilogb)
PINRING_BINARY(pow) PINRING_BINARY(atan2) PINRING_BINARY(hypot) PINRING_BINARY(fmod) PINRING_BINARY(remainder)
PINRING_BINARY(copysign) PINRING_BINARY(fdim) PINRING_BINARY(nextafter)
PINRING_BINARY_AS(fmin, pinring_cpu::least<int>(x, y), pinring_cpu::least<int64_t>(x, y))
PINRING_BINARY_AS(fmax, pinring_cpu::greatest<int>(x, y), pinring_cpu::greatest<int64_t>(x, y))
PINRING_BINARY_AS(rhypot, 1 / hypotf(x, y), 1 / hypot(x, y))
inline float pow(float x, int y) { return powf(x, y); }

namespace pinring_cpu {

// Reduced first, so that whole and half turns are exact.
inline double sinOfHalfTurns(double x) {
  const double turn = remainder(x, 2.0);
  return sin(M_PI * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}

// The x for which erfc(x) is `tail`, by Newton's method on the logarithm, which is concave.
inline double inverseErfc(double tail) {
  if (tail > 1) return -inverseErfc(2 - tail);
  double x = sqrt(-log(tail));
  for (int step = 0; step < 8 && x < 27; ++step) x += log(erfc(x) / tail) * erfc(x) * exp(x * x) / M_2_SQRTPI;
  return x;
}

inline double inverseErf(double y) {
  if (!(fabs(y) < 0.5)) return copysign(inverseErfc(1 - fabs(y)), y);
  double x = y;
  for (int step = 0; step < 6; ++step) x -= (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
  return x;
}

// Saturates, as a GPU does.
template <class To, class From>
__attribute__((always_inline, no_sanitize("float-cast-overflow"))) inline To toInteger(From x) {
  constexpr bool isSigned = To(-1) < 0;
  constexpr To highest = To(~0ull >> (64 - 8 * sizeof(To) + isSigned)), lowest = ~highest;
  if (x != x) return sizeof(To) == 8 || sizeof(From) == 8 ? To(1ull << (8 * sizeof(To) - 1)) : 0;
  return x >= From(highest) ? highest : x <= From(lowest) ? lowest : To(x);
}

// Rounds toward zero (0), up (1) or down (-1), by mending the nearest value.
template <class To>
inline To directed(long double exact, int direction) {
  const To nearest = To(exact);
  if (direction == 0) direction = exact < 0 ? 1 : -1;
  const bool wrongSide = direction > 0 ? nearest < exact : nearest > exact;
  return wrongSide ? nextafter(nearest, To(direction * __builtin_inf())) : nearest;
}

inline float turnsOf(float angle) { return directed<float>(double(angle) * float(0.5 / M_PI), 0); }

#ifdef __x86_64__
enum Rounding { kDown = 1 << 10, kUp = 2 << 10, kTowardZero = 3 << 10 };
#else
enum Rounding { kUp = 1 << 22, kDown = 2 << 22, kTowardZero = 3 << 22 };
#endif
int setRounding(int) __asm__("fesetround");

// The compiler takes arithmetic to be the same in any mode, so it is told that the values change at each switch.
template <class T> inline void conceal(T& value) { __asm__ volatile("" : "+m"(value) : : "memory"); }
template <class T, class... Operands>
inline T rounded(Rounding mode, T (*operation)(Operands...), typename Stored<Operands>::Type... operands) {
  setRounding(mode);
  (conceal(operands), ...);
  T result = operation(operands...);
  conceal(result);
  setRounding(0);
  return result;
}

}  // namespace pinring_cpu

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
PINRING_UNARY_OVERLOADS(double, rsqrt)
#define PINRING_WHOLE(T, name, round)                                       \
  inline T name(double x) { return pinring_cpu::toInteger<T>(round(x)); }   \
  inline T name##f(float x) { return pinring_cpu::toInteger<T>(round(x)); } \
  PINRING_UNARY_OVERLOADS(T, name)
PINRING_WHOLE(long, lrint, rint) PINRING_WHOLE(long long, llrint, rint)
PINRING_WHOLE(long, lround, round) PINRING_WHOLE(long long, llround, round)
PINRING_DERIVED(rcbrt, 1 / cbrt(x))
PINRING_DERIVED(exp10, pow(10.0, x))
PINRING_DERIVED(sinpi, pinring_cpu::sinOfHalfTurns(x))
PINRING_DERIVED(cospi, pinring_cpu::sinOfHalfTurns(0.5 - fabs(remainder(x, 2.0))))
PINRING_DERIVED(erfinv, pinring_cpu::inverseErf(x))
PINRING_DERIVED(erfcinv, pinring_cpu::inverseErfc(x))
PINRING_DERIVED(normcdf, erfc(-x * M_SQRT1_2) / 2)
PINRING_DERIVED(normcdfinv, -M_SQRT2 * erfcinv(2 * x))

#define PINRING_FLOATING(T, suffix, builtin)                                                                \
  inline T fma##suffix(T x, T y, T z) { return __builtin_fma##builtin(x, y, z); }                           \
  inline T ldexp##suffix(T x, int exponent) { return __builtin_ldexp##builtin(x, exponent); }               \
  inline T scalbn##suffix(T x, int exponent) { return __builtin_scalbn##builtin(x, exponent); }             \
  inline T frexp##suffix(T x, int* exponent) { return __builtin_frexp##builtin(x, exponent); }              \
  inline T modf##suffix(T x, T* whole) { return __builtin_modf##builtin(x, whole); }                        \
  inline T remquo##suffix(T x, T y, int* quotient) { return __builtin_remquo##builtin(x, y, quotient); }    \
  inline T norm3d##suffix(T x, T y, T z) { return hypot(hypot(x, y), z); }                                  \
  inline T rnorm3d##suffix(T x, T y, T z) { return 1 / hypot(hypot(x, y), z); }                             \
  inline T norm4d##suffix(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); }                   \
  inline void sincos##suffix(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }                 \
  inline void sincospi##suffix(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
PINRING_FLOATING(float, f, f)
PINRING_FLOATING(float, , f)
PINRING_FLOATING(double, , )
inline float nanf(const char*) { return NAN; }
inline double nan(const char*) { return NAN; }
inline float fdividef(float x, float y) { return x / y; }

template <class T> inline bool isnan(T x) { return __builtin_isnan(x * 1.0f); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(x * 1.0f); }
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(x * 1.0f); }
template <class T> inline bool signbit(T x) { return __builtin_signbit(x * 1.0f); }
#define PINRING_CLASS(name, test) inline int name(double x) { return test(x); } inline int name##f(float x) { return test(x); }
PINRING_CLASS(__isnan, isnan) PINRING_CLASS(__isinf, isinf) PINRING_CLASS(__finite, isfinite) PINRING_CLASS(__signbit, signbit)

#define PINRING_MIN_MAX(Result, T, U)                                                      \
  inline Result min(T x, U y) { return (Result)x < (Result)y ? (Result)x : (Result)y; }    \
  inline Result max(T x, U y) { return (Result)x > (Result)y ? (Result)x : (Result)y; }
#define PINRING_INTEGER_MATHS(T)                                   \
  PINRING_MIN_MAX(T, T, T)                                         \
  PINRING_MIN_MAX(unsigned T, unsigned T, unsigned T)              \
  PINRING_MIN_MAX(unsigned T, unsigned T, T)                       \
  PINRING_MIN_MAX(unsigned T, T, unsigned T)                       \
  inline T abs(T x) { return x < 0 ? (T)-(unsigned T)x : x; }
PINRING_INTEGER_MATHS(int)
PINRING_INTEGER_MATHS(long)
PINRING_INTEGER_MATHS(long long)
#define PINRING_FLOAT_MIN_MAX(T, U)                \
  inline auto min(T x, U y) { return fmin(x, y); } \
  inline auto max(T x, U y) { return fmax(x, y); }
PINRING_FLOAT_MIN_MAX(float, float)
PINRING_FLOAT_MIN_MAX(float, double)
PINRING_FLOAT_MIN_MAX(double, float)
PINRING_FLOAT_MIN_MAX(double, double)
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
inline unsigned umin(unsigned x, unsigned y) { return min(x, y); }
inline unsigned umax(unsigned x, unsigned y) { return max(x, y); }
inline long long llmin(long long x, long long y) { return min(x, y); }
inline long long llmax(long long x, long long y) { return max(x, y); }
inline uint64_t ullmin(uint64_t x, uint64_t y) { return min(x, y); }
inline uint64_t ullmax(uint64_t x, uint64_t y) { return max(x, y); }

// The fast approximations take a GPU's steps, so they go wrong where its do. Their last bits differ.
inline float __expf(float x) { return exp2f(x * float(M_LOG2E)); }
inline float __exp10f(float x) { return exp2f(x * float(M_LN10 / M_LN2)); }
inline float __log2f(float x) { return log2f(x); }
inline float __logf(float x) { return log2f(x) * float(M_LN2); }
inline float __log10f(float x) { return log2f(x) * float(M_LN2 / M_LN10); }
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
inline float __sinf(float x) { return sinpi(2.0 * pinring_cpu::turnsOf(x)); }
inline float __cosf(float x) { return cospi(2.0 * pinring_cpu::turnsOf(x)); }
inline float __tanf(float x) { return __sinf(x) / __cosf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#define PINRING_NEAREST(T, letter)                            \
  inline T __##letter##add_rn(T x, T y) { return x + y; }     \
  inline T __##letter##sub_rn(T x, T y) { return x - y; }     \
  inline T __##letter##mul_rn(T x, T y) { return x * y; }     \
  inline T __##letter##div_rn(T x, T y) { return x / y; }     \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }          \
  inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
PINRING_NEAREST(float, f)
PINRING_NEAREST(double, d)
inline float __frsqrt_rn(float x) { return rsqrt(double(x)); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
#define PINRING_MODE(name, ending, mode) \
  template <class... T>                  \
  inline auto name##ending(T... operands) { return pinring_cpu::rounded(pinring_cpu::mode, name##_rn, operands...); }
#define PINRING_MODES(name) PINRING_MODE(name, _rd, kDown) PINRING_MODE(name, _ru, kUp) PINRING_MODE(name, _rz, kTowardZero)
#define PINRING_DIRECTED(name) PINRING_MODES(__f##name) PINRING_MODES(__d##name)
PINRING_DIRECTED(add) PINRING_DIRECTED(sub) PINRING_DIRECTED(mul) PINRING_DIRECTED(div) PINRING_DIRECTED(rcp)
PINRING_DIRECTED(sqrt) PINRING_MODES(__fmaf) PINRING_MODES(__fma)

#define PINRING_TO_INTEGER(From, name, To)                                                     \
  inline To __##From##2##name##_rn(From x) { return pinring_cpu::toInteger<To>(rint(x)); }     \
  inline To __##From##2##name##_rz(From x) { return pinring_cpu::toInteger<To>(x); }           \
  inline To __##From##2##name##_ru(From x) { return pinring_cpu::toInteger<To>(ceil(x)); }     \
  inline To __##From##2##name##_rd(From x) { return pinring_cpu::toInteger<To>(floor(x)); }
#define PINRING_TO_FLOATING(name, From, To)                                                    \
  inline To __##name##2##To##_rn(From x) { return To(x); }                                     \
  inline To __##name##2##To##_rz(From x) { return pinring_cpu::directed<To>(x, 0); }           \
  inline To __##name##2##To##_ru(From x) { return pinring_cpu::directed<To>(x, 1); }           \
  inline To __##name##2##To##_rd(From x) { return pinring_cpu::directed<To>(x, -1); }
#define PINRING_CONVERSIONS(name, T)                                       \
  PINRING_TO_INTEGER(float, name, T) PINRING_TO_INTEGER(double, name, T)   \
  PINRING_TO_FLOATING(name, T, float) PINRING_TO_FLOATING(name, T, double)
PINRING_CONVERSIONS(int, int)
PINRING_CONVERSIONS(uint, unsigned)
PINRING_CONVERSIONS(ll, long long)
PINRING_CONVERSIONS(ull, unsigned long long)
PINRING_TO_FLOATING(double, double, float)

inline int __float_as_int(float x) { return pinring_cpu::bitsAs<int>(x); }
inline unsigned __float_as_uint(float x) { return pinring_cpu::bitsAs<unsigned>(x); }
inline float __int_as_float(int x) { return pinring_cpu::bitsAs<float>(x); }
inline float __uint_as_float(unsigned x) { return pinring_cpu::bitsAs<float>(x); }
inline long long __double_as_longlong(double x) { return pinring_cpu::bitsAs<long long>(x); }
inline double __longlong_as_double(long long x) { return pinring_cpu::bitsAs<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(uint64_t(high) << 32 | unsigned(low)); }
