// What nvcc's host headers add to CUDA's own declarations. It ends both compilers' preludes.
// Its names are reserved ones, since an option such as -DR=2 comes before it.

#ifdef __CUDACC_RTC__
// With -default-device, a host function is a device function that no kernel calls. NVRTC refuses one that is marked.
#undef __host__
#define __host__
#define register
// The host reaches a variable only as a symbol, and NVRTC gives no name for a managed one.
#undef __managed__
#define __managed__ __device__
#ifndef CUDART_VERSION
#define CUDART_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#endif
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif
// GCC's spellings. Without the last three, a test for big-endian order would compare 0 with 0, and pass.
#define __asm__ asm
#define __volatile__ volatile
template <class _T> _T __pinring_value(const _T&);
#define __typeof__(value) decltype(__pinring_value(value))
#define __builtin_memcpy(...) memcpy(__VA_ARGS__)
#define __builtin_memset(...) memset(__VA_ARGS__)
#define __builtin_inff() (+pinring_infinity)
#define __builtin_huge_valf() (+pinring_infinity)
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#else
// What the declarations of host functions may name. NVRTC has these built in.
#define CUDART_VERSION 12000
typedef enum cudaError { cudaSuccess } cudaError_t;
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
struct cudaDeviceProp;
#endif

// Integer and mixed arguments go to the double overload, but floats with integers go to the float one, as NVRTC has it.
// The empty pack makes these templates lose to any that the source or libcu++ declares.
namespace pinring_math {
template <class _T> struct _Number {};
#define PINRING_NUMBER(_T) template <> struct _Number<_T> { using _Type = void; };
#define PINRING_INTEGER(_T) PINRING_NUMBER(signed _T) PINRING_NUMBER(unsigned _T)
PINRING_INTEGER(char) PINRING_INTEGER(short) PINRING_INTEGER(int) PINRING_INTEGER(long) PINRING_INTEGER(long long)
PINRING_NUMBER(char) PINRING_NUMBER(bool) PINRING_NUMBER(float) PINRING_NUMBER(double)
template <int __count> struct _Empty {};
template <> struct _Empty<0> { using _Type = void; };
float __common(float);
template <class _T> double __common(_T);
template <class _T, class _U = _T, class _V = _T> using _Common = decltype(__common(_T() + _U() + _V()));
}  // namespace pinring_math

#undef PINRING_UNARY
#undef PINRING_BINARY
#define PINRING_IS_NUMBER(_T) class = typename pinring_math::_Number<_T>::_Type
#define PINRING_LAST class... _None, class = typename pinring_math::_Empty<sizeof...(_None)>::_Type
#define PINRING_UNARY(name) \
  template <class _T, PINRING_IS_NUMBER(_T), PINRING_LAST> \
  inline decltype(name(0.0)) name(_T __x, _None...) { return name(double(__x)); }
#define PINRING_BINARY(name) \
  template <class _T, class _U, PINRING_IS_NUMBER(_T), PINRING_IS_NUMBER(_U), PINRING_LAST, \
            class _R = pinring_math::_Common<_T, _U>> \
  inline _R name(_T __x, _U __y, _None...) { return name(_R(__x), _R(__y)); }
#define PINRING_WITH(name, Second) \
  template <class _T, PINRING_IS_NUMBER(_T), PINRING_LAST> \
  inline pinring_math::_Common<_T> name(_T __x, Second __y, _None...) { return name(pinring_math::_Common<_T>(__x), __y); }

#ifdef __CUDACC_RTC__  // cpu/include/math.cuh has these
PINRING_UNARY(sqrt) PINRING_UNARY(rsqrt) PINRING_UNARY(cbrt) PINRING_UNARY(fabs) PINRING_UNARY(erf) PINRING_UNARY(erfc)
PINRING_UNARY(exp) PINRING_UNARY(exp2) PINRING_UNARY(exp10) PINRING_UNARY(expm1) PINRING_UNARY(tgamma)
PINRING_UNARY(lgamma) PINRING_UNARY(log) PINRING_UNARY(log2) PINRING_UNARY(log10) PINRING_UNARY(log1p)
PINRING_UNARY(logb) PINRING_UNARY(ilogb) PINRING_UNARY(sin) PINRING_UNARY(cos) PINRING_UNARY(tan) PINRING_UNARY(asin)
PINRING_UNARY(acos) PINRING_UNARY(atan) PINRING_UNARY(sinh) PINRING_UNARY(cosh) PINRING_UNARY(tanh)
PINRING_UNARY(asinh) PINRING_UNARY(acosh) PINRING_UNARY(atanh) PINRING_UNARY(floor) PINRING_UNARY(ceil)
PINRING_UNARY(trunc) PINRING_UNARY(round) PINRING_UNARY(rint) PINRING_UNARY(nearbyint) PINRING_UNARY(lrint)
PINRING_UNARY(llrint) PINRING_UNARY(lround) PINRING_UNARY(llround) PINRING_UNARY(isnan) PINRING_UNARY(isinf)
PINRING_UNARY(isfinite) PINRING_UNARY(signbit)
PINRING_BINARY(pow) PINRING_BINARY(atan2) PINRING_BINARY(hypot) PINRING_BINARY(fmod) PINRING_BINARY(remainder)
PINRING_BINARY(copysign) PINRING_BINARY(fdim) PINRING_BINARY(nextafter) PINRING_BINARY(fmin) PINRING_BINARY(fmax)
#endif
PINRING_WITH(frexp, int*) PINRING_WITH(ldexp, int) PINRING_WITH(scalbn, int)

template <class _T, class _U, class _V, PINRING_IS_NUMBER(_T), PINRING_IS_NUMBER(_U), PINRING_IS_NUMBER(_V),
          PINRING_LAST, class _R = pinring_math::_Common<_T, _U, _V>>
inline _R fma(_T __x, _U __y, _V __z, _None...) { return fma(_R(__x), _R(__y), _R(__z)); }

// With nvcc, int64_t is long. Here it is long long, so the two must mix, as in min(size_t, uint64_t).
#define PINRING_ORDERED(_R, _T, _U) \
  template <class = void> inline _R min(_T __x, _U __y) { return min((_R)__x, (_R)__y); } \
  template <class = void> inline _R max(_T __x, _U __y) { return max((_R)__x, (_R)__y); }
#define PINRING_MIXED(_R, _T, _U) PINRING_ORDERED(_R, _T, _U) PINRING_ORDERED(_R, _U, _T)
PINRING_MIXED(int64_t, long, int64_t) PINRING_MIXED(uint64_t, long, uint64_t)
PINRING_MIXED(uint64_t, unsigned long, int64_t) PINRING_MIXED(uint64_t, unsigned long, uint64_t)
