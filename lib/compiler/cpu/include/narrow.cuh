// A 16-bit float and its pair. <cuda_fp16.h> and <cuda_bf16.h> each include this, having named the types (PINRING_ONE
// and PINRING_TWO), the word in their functions' names (PINRING_WORD) and the bits of fraction (PINRING_FRACTION).
// Each operation is worked out in double, and rounded once.

#define PINRING_PASTE(a, b, c) a##b##c
#define PINRING_JOIN(a, b, c) PINRING_PASTE(a, b, c)
#define PINRING_NAMED(before, after) PINRING_JOIN(before, PINRING_WORD, after)
#define PINRING_FORMAT pinring_cpu::Narrow<PINRING_FRACTION>
#define PINRING_RAW PINRING_JOIN(PINRING_ONE, _raw, )
#define PINRING_RAW_PAIR PINRING_JOIN(PINRING_TWO, _raw, )

struct PINRING_RAW { unsigned short x; };
struct alignas(4) PINRING_RAW_PAIR { unsigned short x, y; };

struct PINRING_ONE {
  PINRING_ONE() = default;
  constexpr PINRING_ONE(PINRING_RAW raw) : pinring_bits(raw.x) {}
  template <class pinring_T, class = pinring_cpu::If<!__is_class(pinring_T)>, class = decltype(pinring_T() * 1.0f)>
  PINRING_ONE(pinring_T value) : pinring_bits(PINRING_FORMAT::nearest(pinring_cpu::oddDouble(+value))) {}
  template <class pinring_T, class = decltype(pinring_T::pinring_bits)>
  explicit PINRING_ONE(const pinring_T& other) : PINRING_ONE(float(other)) {}
  PINRING_ONE& operator=(PINRING_RAW raw) { return pinring_bits = raw.x, *this; }
  void operator=(PINRING_RAW raw) volatile { pinring_bits = raw.x; }
  operator PINRING_RAW() const volatile { return {pinring_bits}; }
  operator float() const { return PINRING_FORMAT::value(pinring_bits); }
  operator float() const volatile { return PINRING_FORMAT::value(pinring_bits); }
  operator bool() const { return pinring_bits & 0x7fff; }
#define PINRING_CAST(T) operator T() const { return pinring_cpu::toInteger<T>(float(*this)); }
  PINRING_CAST(char) PINRING_CAST(signed char) PINRING_CAST(unsigned char) PINRING_CAST(short)
  PINRING_CAST(unsigned short) PINRING_CAST(int) PINRING_CAST(unsigned) PINRING_CAST(long)
  PINRING_CAST(unsigned long) PINRING_CAST(long long) PINRING_CAST(unsigned long long)

  unsigned short pinring_bits;
};

struct alignas(4) PINRING_TWO {
  PINRING_TWO() = default;
  constexpr PINRING_TWO(PINRING_ONE low, PINRING_ONE high) : x(low), y(high) {}
  constexpr PINRING_TWO(PINRING_RAW_PAIR raw) : x(PINRING_RAW{raw.x}), y(PINRING_RAW{raw.y}) {}
  operator PINRING_RAW_PAIR() const { return {x.pinring_bits, y.pinring_bits}; }

  PINRING_ONE x, y;
};

#define PINRING_ROUNDED(name, T, mode, direction)                                      \
  inline PINRING_ONE PINRING_NAMED(__##name##2, mode)(T x) {                           \
    return PINRING_RAW{PINRING_FORMAT::directed(pinring_cpu::oddDouble(x), direction)}; \
  }
#define PINRING_FROM(name, T)                                          \
  inline PINRING_ONE PINRING_NAMED(__##name##2, _rn)(T x) { return x; } \
  PINRING_ROUNDED(name, T, _rz, 0) PINRING_ROUNDED(name, T, _ru, 1) PINRING_ROUNDED(name, T, _rd, -1)
#define PINRING_TO(name, T, round) \
  inline T PINRING_NAMED(__, 2##name)(PINRING_ONE x) { return pinring_cpu::toInteger<T>(round(float(x))); }
#define PINRING_BOTH_WAYS(name, T)                                                         \
  PINRING_FROM(name, T) PINRING_TO(name##_rn, T, rintf) PINRING_TO(name##_rz, T, truncf)   \
  PINRING_TO(name##_ru, T, ceilf) PINRING_TO(name##_rd, T, floorf)
PINRING_FROM(float, float)
PINRING_BOTH_WAYS(short, short) PINRING_BOTH_WAYS(ushort, unsigned short)
PINRING_BOTH_WAYS(int, int) PINRING_BOTH_WAYS(uint, unsigned)
PINRING_BOTH_WAYS(ll, long long) PINRING_BOTH_WAYS(ull, unsigned long long)
PINRING_TO(char_rz, signed char, truncf) PINRING_TO(uchar_rz, unsigned char, truncf)
inline float PINRING_NAMED(__, 2float)(PINRING_ONE x) { return x; }
inline PINRING_ONE PINRING_NAMED(__float2, )(float x) { return x; }
inline PINRING_ONE PINRING_NAMED(__double2, )(double x) { return x; }
inline short PINRING_NAMED(__, _as_short)(PINRING_ONE x) { return x.pinring_bits; }
inline unsigned short PINRING_NAMED(__, _as_ushort)(PINRING_ONE x) { return x.pinring_bits; }
inline PINRING_ONE PINRING_NAMED(__short_as_, )(short x) { return PINRING_RAW{(unsigned short)x}; }
inline PINRING_ONE PINRING_NAMED(__ushort_as_, )(unsigned short x) { return PINRING_RAW{x}; }

inline PINRING_TWO PINRING_NAMED(make_, 2)(PINRING_ONE x, PINRING_ONE y) { return {x, y}; }
inline PINRING_TWO PINRING_NAMED(__halves2, 2)(PINRING_ONE x, PINRING_ONE y) { return {x, y}; }
inline PINRING_TWO PINRING_NAMED(__, PINRING_NAMED(2, 2))(PINRING_ONE x) { return {x, x}; }
inline PINRING_TWO PINRING_NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline PINRING_TWO PINRING_NAMED(__float2, 2_rn)(float x) { return {x, x}; }
inline PINRING_TWO PINRING_NAMED(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
inline float2 PINRING_NAMED(__, 22float2)(PINRING_TWO v) { return {v.x, v.y}; }
inline PINRING_ONE PINRING_NAMED(__low2, )(PINRING_TWO v) { return v.x; }
inline PINRING_ONE PINRING_NAMED(__high2, )(PINRING_TWO v) { return v.y; }
inline PINRING_TWO PINRING_NAMED(__low2, 2)(PINRING_TWO v) { return {v.x, v.x}; }
inline PINRING_TWO PINRING_NAMED(__high2, 2)(PINRING_TWO v) { return {v.y, v.y}; }
inline PINRING_TWO PINRING_NAMED(__lows2, 2)(PINRING_TWO v, PINRING_TWO w) { return {v.x, w.x}; }
inline PINRING_TWO PINRING_NAMED(__highs2, 2)(PINRING_TWO v, PINRING_TWO w) { return {v.y, w.y}; }
inline PINRING_TWO __lowhigh2highlow(PINRING_TWO v) { return {v.y, v.x}; }
inline float __low2float(PINRING_TWO v) { return v.x; }
inline float __high2float(PINRING_TWO v) { return v.y; }

// In each expression, `x`, `y` and `z` are the operands as doubles.
#define PINRING_OF_ONE(name, pair, ...)                                                  \
  inline PINRING_ONE name(PINRING_ONE a) { const double x = a; return __VA_ARGS__; }     \
  inline PINRING_TWO pair(PINRING_TWO a) { return {name(a.x), name(a.y)}; }
#define PINRING_OF_TWO(name, ending, ...)                                                                          \
  inline PINRING_ONE name##ending(PINRING_ONE a, PINRING_ONE b) { const double x = a, y = b; return __VA_ARGS__; } \
  inline PINRING_TWO name##2##ending(PINRING_TWO a, PINRING_TWO b) {                                               \
    return {name##ending(a.x, b.x), name##ending(a.y, b.y)};                                                       \
  }
#define PINRING_FMA(ending, ...)                                                       \
  inline PINRING_ONE __hfma##ending(PINRING_ONE a, PINRING_ONE b, PINRING_ONE c) {     \
    const PINRING_ONE x = pinring_cpu::oddFma(a, b, c);                                \
    return __VA_ARGS__;                                                                \
  }                                                                                    \
  inline PINRING_TWO __hfma2##ending(PINRING_TWO a, PINRING_TWO b, PINRING_TWO c) {    \
    return {__hfma##ending(a.x, b.x, c.x), __hfma##ending(a.y, b.y, c.y)};             \
  }
#define PINRING_ARITHMETIC(name, sign)                                                          \
  PINRING_OF_TWO(name, , x sign y) PINRING_OF_TWO(name, _rn, x sign y)                          \
  PINRING_OF_TWO(name, _sat, __saturatef(name(a, b)))                                           \
  inline PINRING_ONE operator sign(PINRING_ONE a, PINRING_ONE b) { return name(a, b); }         \
  inline PINRING_TWO operator sign(PINRING_TWO a, PINRING_TWO b) { return name##2(a, b); }      \
  inline PINRING_ONE& operator sign##=(PINRING_ONE& a, PINRING_ONE b) { return a = a sign b; }  \
  inline PINRING_TWO& operator sign##=(PINRING_TWO& a, PINRING_TWO b) { return a = a sign b; }
PINRING_ARITHMETIC(__hadd, +) PINRING_ARITHMETIC(__hsub, -) PINRING_ARITHMETIC(__hmul, *) PINRING_ARITHMETIC(__hdiv, /)
PINRING_OF_TWO(__hmin, , fmin(x, y)) PINRING_OF_TWO(__hmin, _nan, x != x || y != y ? NAN : fmin(x, y))
PINRING_OF_TWO(__hmax, , fmax(x, y)) PINRING_OF_TWO(__hmax, _nan, x != x || y != y ? NAN : fmax(x, y))
PINRING_FMA(, x) PINRING_FMA(_sat, __saturatef(x)) PINRING_FMA(_relu, float(x) <= 0 ? 0.0f : float(x))
inline PINRING_TWO __h2div(PINRING_TWO a, PINRING_TWO b) { return a / b; }

#define PINRING_MATHS(name) PINRING_OF_ONE(h##name, h2##name, name(x))
PINRING_OF_ONE(__hneg, __hneg2, -x) PINRING_OF_ONE(__habs, __habs2, fabs(x)) PINRING_OF_ONE(hrcp, h2rcp, 1 / x)
PINRING_MATHS(sqrt) PINRING_MATHS(rsqrt) PINRING_MATHS(sin) PINRING_MATHS(cos) PINRING_MATHS(tanh)
PINRING_MATHS(exp) PINRING_MATHS(exp2) PINRING_MATHS(exp10) PINRING_MATHS(log) PINRING_MATHS(log2) PINRING_MATHS(log10)
PINRING_MATHS(floor) PINRING_MATHS(ceil) PINRING_MATHS(trunc) PINRING_MATHS(rint)
PINRING_OF_ONE(htanh_approx, h2tanh_approx, tanh(x))
inline PINRING_TWO __hcmadd(PINRING_TWO a, PINRING_TWO b, PINRING_TWO c) {
  return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define PINRING_TEST(name, ...)                                                                                     \
  inline bool __h##name(PINRING_ONE a, PINRING_ONE b) { const float x = a, y = b; return __VA_ARGS__; }             \
  inline PINRING_TWO __h##name##2(PINRING_TWO a, PINRING_TWO b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; } \
  inline bool __hb##name##2(PINRING_TWO a, PINRING_TWO b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }    \
  inline unsigned __h##name##2_mask(PINRING_TWO a, PINRING_TWO b) {                                                 \
    return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                                       \
  }
// A name that ends in u is true if either operand is NaN.
#define PINRING_COMPARE(name, sign, forOperator)                                                 \
  PINRING_TEST(name, x == x && y == y && x sign y) PINRING_TEST(name##u, x != x || y != y || x sign y) \
  inline bool operator sign(PINRING_ONE a, PINRING_ONE b) { return __h##forOperator(a, b); }     \
  inline bool operator sign(PINRING_TWO a, PINRING_TWO b) { return __hb##forOperator##2(a, b); }
PINRING_COMPARE(eq, ==, eq) PINRING_COMPARE(lt, <, lt) PINRING_COMPARE(le, <=, le)
PINRING_COMPARE(ne, !=, neu) PINRING_COMPARE(gt, >, gt) PINRING_COMPARE(ge, >=, ge)
inline bool __hisnan(PINRING_ONE x) { return isnan(float(x)); }
inline PINRING_TWO __hisnan2(PINRING_TWO v) { return {__hisnan(v.x), __hisnan(v.y)}; }
inline int __hisinf(PINRING_ONE x) { return !isinf(float(x)) ? 0 : float(x) < 0 ? -1 : 1; }

#define PINRING_EITHER(T, negate, ...)                                              \
  inline T operator+(T a) { return a; }                                             \
  inline T operator-(T a) { return negate(a); }                                     \
  inline T& operator++(T& a) { return a += T{__VA_ARGS__}; }                        \
  inline T& operator--(T& a) { return a -= T{__VA_ARGS__}; }                        \
  inline T operator++(T& a, int) { const T old = a; return ++a, old; }              \
  inline T operator--(T& a, int) { const T old = a; return --a, old; }              \
  inline T atomicAdd(T* address, T value) { return pinring_cpu::update(address, [=](T old) { return old + value; }); }
PINRING_EITHER(PINRING_ONE, __hneg, 1)
PINRING_EITHER(PINRING_TWO, __hneg2, 1, 1)

#undef PINRING_ONE
#undef PINRING_TWO
#undef PINRING_WORD
#undef PINRING_FRACTION
