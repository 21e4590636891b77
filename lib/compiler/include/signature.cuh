// Follows the user's source, so every name has a prefix that the user's macros and types will not have.
struct __half;
struct __nv_bfloat16;

namespace pinring_abi {

// In the order of `kinds` in signature.ts.
enum {
  pinring_other, pinring_int, pinring_uint, pinring_char, pinring_bool, pinring_float, pinring_half, pinring_void,
  pinring_bfloat
};
enum { pinring_pointer = 16, pinring_constant = 32, pinring_reference = 64, pinring_start = 128 };

template <class pinring_T, bool = __is_enum(pinring_T)>
struct pinring_kind { static constexpr long long pinring_bits = pinring_other; };
template <class pinring_T>
struct pinring_kind<pinring_T, true> : pinring_kind<__underlying_type(pinring_T)> {};

#define PINRING_KIND(type, kind) \
  template <> struct pinring_kind<type, false> { static constexpr long long pinring_bits = kind; };
#define PINRING_INTEGER(type) PINRING_KIND(signed type, pinring_int) PINRING_KIND(unsigned type, pinring_uint)
PINRING_INTEGER(char) PINRING_INTEGER(short) PINRING_INTEGER(int) PINRING_INTEGER(long) PINRING_INTEGER(long long)
PINRING_KIND(char16_t, pinring_uint) PINRING_KIND(char32_t, pinring_uint)
PINRING_KIND(char, pinring_char) PINRING_KIND(bool, pinring_bool) PINRING_KIND(void, pinring_void)
PINRING_KIND(float, pinring_float) PINRING_KIND(double, pinring_float)
PINRING_KIND(::__half, pinring_half) PINRING_KIND(::__nv_bfloat16, pinring_bfloat)

// A type with no size, such as void, counts as one byte.
template <class pinring_T, class = decltype(sizeof(char))>
struct pinring_size { static constexpr long long pinring_bits = 1LL << 24 | 1LL << 8; };
template <class pinring_T>
struct pinring_size<pinring_T, decltype(sizeof(pinring_T))> {
  static constexpr long long pinring_bits = (long long)sizeof(pinring_T) << 24 | (long long)alignof(pinring_T) << 8;
};

template <class pinring_T>
struct pinring_value {
  static constexpr long long pinring_bits =
      pinring_kind<pinring_T>::pinring_bits | pinring_size<pinring_T>::pinring_bits;
};
template <class pinring_T>
struct pinring_mutable : pinring_value<pinring_T> {};
template <class pinring_T>
struct pinring_mutable<volatile pinring_T> : pinring_value<pinring_T> {};
template <class pinring_T>
struct pinring_target : pinring_mutable<pinring_T> {};
template <class pinring_T>
struct pinring_target<const pinring_T> {
  static constexpr long long pinring_bits = pinring_mutable<pinring_T>::pinring_bits | pinring_constant;
};

template <class pinring_T>
struct pinring_code : pinring_value<pinring_T> {};
template <class pinring_T>
struct pinring_code<pinring_T*> {
  static constexpr long long pinring_bits = pinring_target<pinring_T>::pinring_bits | pinring_pointer;
};
template <class pinring_T>
struct pinring_code<pinring_T* __restrict__> : pinring_code<pinring_T*> {};
template <class pinring_T>
struct pinring_code<pinring_T&> { static constexpr long long pinring_bits = pinring_reference; };
template <class pinring_T>
struct pinring_code<pinring_T&&> : pinring_code<pinring_T&> {};

// A variable's innermost element. A pointer counts as a 64-bit integer.
template <class pinring_T>
struct pinring_element : pinring_target<pinring_T> {};
template <class pinring_T>
struct pinring_element<pinring_T*> : pinring_value<unsigned long long> {};
template <class pinring_T, decltype(sizeof(char)) pinring_N>
struct pinring_element<pinring_T[pinring_N]> : pinring_element<pinring_T> {};

// The index makes each list a type of its own, which a mangled name spells in full.
template <long long...>
struct pinring_codes {};
template <class...>
struct pinring_list {};
template <long long pinring_I, class... pinring_T>
__device__ pinring_codes<pinring_I << 8 | pinring_start, pinring_code<pinring_T>::pinring_bits...> pinring_describe(
    void (*)(pinring_T...));
template <long long pinring_I, class pinring_T>
__device__ pinring_codes<pinring_I << 8 | pinring_start, pinring_element<pinring_T>::pinring_bits>
pinring_describe_variable(pinring_T*, pinring_T (*)[1] = 0);  // there is no array of functions

}  // namespace pinring_abi
