// CUDA's integer intrinsics.

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(uint64_t x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
// The place of the nth set bit from `base`, upward or (for a negative n) downward.
inline unsigned __fns(unsigned mask, unsigned base, int n) {
  if (n == 0) return mask >> base % 32 & 1 ? base : ~0u;
  if (mask == ~0u && base == 0 && n > 0 && n <= 32) return n - 1;
  for (const int step = n > 0 ? 1 : -1; base < 32; base += step) {
    if (mask >> base & 1 && (n -= step) == 0) return base;
  }
  return ~0u;
}
inline unsigned __brev(unsigned x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}
inline uint64_t __brevll(uint64_t x) { return uint64_t(__brev(unsigned(x))) << 32 | __brev(unsigned(x >> 32)); }
inline int __mulhi(int x, int y) { return int(int64_t(x) * y >> 32); }
inline unsigned __umulhi(unsigned x, unsigned y) { return unsigned(uint64_t(x) * y >> 32); }
inline long long __mul64hi(long long x, long long y) { return int64_t(__int128(x) * y >> 64); }
inline uint64_t __umul64hi(uint64_t x, uint64_t y) { return uint64_t((unsigned __int128)x * y >> 64); }
inline int __mul24(int x, int y) { return int(int64_t(int(unsigned(x) << 8) >> 8) * (int(unsigned(y) << 8) >> 8)); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __hadd(int x, int y) { return int((int64_t(x) + y) >> 1); }
inline int __rhadd(int x, int y) { return int((int64_t(x) + y + 1) >> 1); }
inline unsigned __uhadd(unsigned x, unsigned y) { return unsigned((uint64_t(x) + y) >> 1); }
inline unsigned __urhadd(unsigned x, unsigned y) { return unsigned((uint64_t(x) + y + 1) >> 1); }
inline unsigned __sad(int x, int y, unsigned z) { return unsigned(max(x, y)) - unsigned(min(x, y)) + z; }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return max(x, y) - min(x, y) + z; }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) << min(shift, 32u) >> 32);
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) >> min(shift, 32u));
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return __funnelshift_lc(low, high, n % 32); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) { return __funnelshift_rc(low, high, n % 32); }
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= ((uint64_t(y) << 32 | x) >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

// Four bytes or two halves at once. `a` and `b` are one part of each operand, of the type `Part`.
#define PINRING_PARTS(name, Part, ...)                                       \
  inline unsigned name(unsigned x, unsigned y) {                             \
    constexpr int bits = 8 * sizeof(Part), ones = (1 << bits) - 1;           \
    constexpr int high = Part(-1) < 0 ? ones / 2 : ones, low = high - ones;  \
    unsigned result = 0;                                                     \
    for (int shift = 0; shift < 32; shift += bits) {                         \
      const int a = Part(x >> shift), b = Part(y >> shift);                  \
      result |= unsigned((__VA_ARGS__) & ones) << shift;                     \
    }                                                                        \
    return result;                                                           \
  }
#define PINRING_PART_TEST(name, Part, sign) \
  PINRING_PARTS(__vcmp##name, Part, -(a sign b)) PINRING_PARTS(__vset##name, Part, a sign b)
#define PINRING_BY_SIGN(s, n, Part)                                                                        \
  PINRING_PARTS(__vmin##s##n, Part, min(a, b)) PINRING_PARTS(__vmax##s##n, Part, max(a, b))                \
  PINRING_PARTS(__vabsdiff##s##n, Part, abs(a - b))                                                        \
  PINRING_PARTS(__vavg##s##n, Part, (a + b + (a + b < 0 ? -1 : 1)) / 2)                                    \
  PINRING_PART_TEST(lt##s##n, Part, <) PINRING_PART_TEST(le##s##n, Part, <=)                               \
  PINRING_PART_TEST(gt##s##n, Part, >) PINRING_PART_TEST(ge##s##n, Part, >=)                               \
  inline unsigned __vsad##s##n(unsigned x, unsigned y) {                                                   \
    const unsigned parts = __vabsdiff##s##n(x, y);                                                         \
    return n == 4 ? __dp4a(parts, 0x01010101u, 0u) : (parts >> 16) + (parts & 0xffff);                     \
  }
#define PINRING_PACKED(n, Signed, Unsigned)                                                                \
  PINRING_BY_SIGN(s, n, Signed) PINRING_BY_SIGN(u, n, Unsigned)                                            \
  PINRING_PARTS(__vadd##n, Unsigned, a + b) PINRING_PARTS(__vsub##n, Unsigned, a - b)                      \
  PINRING_PARTS(__vaddus##n, Unsigned, min(a + b, high)) PINRING_PARTS(__vsubus##n, Unsigned, max(a - b, 0)) \
  PINRING_PARTS(__vaddss##n, Signed, max(min(a + b, high), low))                                           \
  PINRING_PARTS(__vsubss##n, Signed, max(min(a - b, high), low))                                           \
  PINRING_PARTS(__vhaddu##n, Unsigned, (a + b) / 2)                                                        \
  PINRING_PART_TEST(eq##n, Unsigned, ==) PINRING_PART_TEST(ne##n, Unsigned, !=)                            \
  inline unsigned __vneg##n(unsigned x) { return __vsub##n(0, x); }                                        \
  inline unsigned __vnegss##n(unsigned x) { return __vsubss##n(0, x); }                                    \
  inline unsigned __vabs##n(unsigned x) { return __vabsdiffs##n(x, 0); }                                   \
  inline unsigned __vabsss##n(unsigned x) { return __vmaxs##n(x, __vnegss##n(x)); }
#define PINRING_DOT(T, Half, Byte, Vector)                                                                 \
  inline T __dp4a(T x, T y, T sum) {                                                                       \
    for (int shift = 0; shift < 32; shift += 8) sum += unsigned(Byte(x >> shift) * Byte(y >> shift));      \
    return sum;                                                                                            \
  }                                                                                                        \
  inline T __dp4a(Vector x, Vector y, T sum) { return __dp4a(pinring_cpu::bitsAs<T>(x), pinring_cpu::bitsAs<T>(y), sum); } \
  inline T __dp2a_lo(T x, T y, T sum) { return unsigned(sum) + Half(x) * Byte(y) + Half(x >> 16) * Byte(y >> 8); } \
  inline T __dp2a_hi(T x, T y, T sum) { return __dp2a_lo(x, y >> 16, sum); }
PINRING_DOT(int, int16_t, int8_t, char4)
PINRING_DOT(unsigned, uint16_t, uint8_t, uchar4)
PINRING_PACKED(4, int8_t, uint8_t)
PINRING_PACKED(2, int16_t, uint16_t)
