// The parts of <type_traits>, <limits>, <utility> and <algorithm> that kernels use. Both compilers read this.
#ifndef PINRING_STD_TRAITS
#define PINRING_STD_TRAITS

namespace std {

template <class _T, _T _value>
struct integral_constant {
  using value_type = _T;
  using type = integral_constant;
  static constexpr _T value = _value;
  constexpr operator _T() const { return _value; }
  constexpr _T operator()() const { return _value; }
};
template <bool _value> using bool_constant = integral_constant<bool, _value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;
template <class _T> _T&& declval() noexcept;

template <bool, class _T = void> struct enable_if {};
template <class _T> struct enable_if<true, _T> { using type = _T; };
template <bool _test, class _T = void> using enable_if_t = typename enable_if<_test, _T>::type;
template <bool, class _T, class _U> struct conditional { using type = _U; };
template <class _T, class _U> struct conditional<true, _T, _U> { using type = _T; };
template <bool _test, class _T, class _U> using conditional_t = typename conditional<_test, _T, _U>::type;
template <class _T, class _U> struct is_same : false_type {};
template <class _T> struct is_same<_T, _T> : true_type {};
template <class _T, class _U> constexpr bool is_same_v = is_same<_T, _U>::value;
template <class _T, class _U> struct is_base_of : bool_constant<__is_base_of(_T, _U)> {};
template <class _T, class _U> constexpr bool is_base_of_v = is_base_of<_T, _U>::value;
template <class _T, class... _Others> constexpr bool __is_among = (is_same_v<_T, _Others> || ...);

#define PINRING_TYPE(name, ...)                                    \
  template <class _T> struct name { using type = __VA_ARGS__; };   \
  template <class _T> using name##_t = typename name<_T>::type;
#define PINRING_STRIP(name, pattern) template <class _T> struct name<pattern> { using type = _T; };
PINRING_TYPE(remove_const, _T) PINRING_STRIP(remove_const, const _T)
PINRING_TYPE(remove_volatile, _T) PINRING_STRIP(remove_volatile, volatile _T)
PINRING_TYPE(remove_reference, _T) PINRING_STRIP(remove_reference, _T&) PINRING_STRIP(remove_reference, _T&&)
PINRING_TYPE(remove_pointer, _T) PINRING_STRIP(remove_pointer, _T*) PINRING_STRIP(remove_pointer, _T* const)
PINRING_TYPE(remove_cv, remove_const_t<remove_volatile_t<_T>>)
template <class _T> _T __decayed(_T);
PINRING_TYPE(decay, decltype(std::__decayed(declval<_T>())))
PINRING_TYPE(underlying_type, __underlying_type(_T))

template <class _T, class _Byte, class _Short, class _Int, class _Long, class _LongLong>
using __sized_like = conditional_t<sizeof(_T) == 1, _Byte, conditional_t<sizeof(_T) == 2, _Short,
    conditional_t<sizeof(_T) == 4, _Int, conditional_t<__is_among<_T, long, unsigned long>, _Long, _LongLong>>>>;
PINRING_TYPE(make_signed, __sized_like<_T, signed char, short, int, long, long long>)
PINRING_TYPE(make_unsigned, __sized_like<_T, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>)

template <class _T, class... _Rest> struct common_type { using type = decay_t<_T>; };
template <class _T, class _U, class... _Rest>
struct common_type<_T, _U, _Rest...> : common_type<decltype(true ? declval<_T>() : declval<_U>()), _Rest...> {};
template <class... _T> using common_type_t = typename common_type<_T...>::type;

#define PINRING_TEST(name, ...)                                         \
  template <class _T> struct name : bool_constant<(__VA_ARGS__)> {};    \
  template <class _T> constexpr bool name##_v = name<_T>::value;
PINRING_TEST(is_void, is_same_v<remove_cv_t<_T>, void>)
PINRING_TEST(is_const, !is_same_v<remove_const_t<_T>, _T>)
PINRING_TEST(is_reference, !is_same_v<remove_reference_t<_T>, _T>)
PINRING_TEST(is_pointer, !is_same_v<remove_pointer_t<remove_cv_t<_T>>, remove_cv_t<_T>>)
PINRING_TEST(is_floating_point, __is_among<remove_cv_t<_T>, float, double, long double>)
PINRING_TEST(is_unsigned, __is_among<remove_cv_t<_T>, bool, unsigned char, unsigned short, unsigned, unsigned long,
                                     unsigned long long> || (is_same_v<remove_cv_t<_T>, char> && char(-1) > 0))
PINRING_TEST(is_integral, is_unsigned_v<_T> || __is_among<remove_cv_t<_T>, char, signed char, short, int, long, long long>)
PINRING_TEST(is_arithmetic, is_integral_v<_T> || is_floating_point_v<_T>)
PINRING_TEST(is_signed, is_arithmetic_v<_T> && !is_unsigned_v<_T>)
PINRING_TEST(is_enum, __is_enum(_T))
PINRING_TEST(is_class, __is_class(_T))
PINRING_TEST(is_trivially_copyable, __is_trivially_copyable(_T))

// The real one gives zeros for a type that it does not know, such as a half. This one does not compile.
template <class _T>
struct numeric_limits {
  static constexpr bool is_specialized = is_integral_v<_T>, is_integer = is_specialized, is_exact = is_specialized;
  static constexpr bool is_signed = is_signed_v<_T>, has_infinity = false, has_quiet_NaN = false;
  static constexpr int digits = is_same_v<_T, bool> ? 1 : int(sizeof(_T)) * 8 - is_signed;
  static constexpr _T max() {
    static_assert(is_specialized, "numeric_limits is only for built-in numbers");
    return _T(~0ull >> (64 - digits));
  }
  static constexpr _T min() { return is_signed ? _T(~max()) : _T(0); }
  static constexpr _T lowest() { return min(); }
  static constexpr _T epsilon() { return _T(max() & 0); }
  static constexpr _T infinity() { return epsilon(); }
  static constexpr _T quiet_NaN() { return epsilon(); }
};
template <class _T> struct numeric_limits<const _T> : numeric_limits<_T> {};
#define PINRING_LIMITS(T, prefix)                                                                         \
  template <> struct numeric_limits<T> {                                                                  \
    static constexpr bool is_specialized = true, is_integer = false, is_exact = false, is_signed = true;  \
    static constexpr bool has_infinity = true, has_quiet_NaN = true;                                      \
    static constexpr int digits = prefix##_MANT_DIG, digits10 = prefix##_DIG;                             \
    static constexpr int min_exponent = prefix##_MIN_EXP, max_exponent = prefix##_MAX_EXP;                \
    static constexpr T max() { return prefix##_MAX; }                                                     \
    static constexpr T min() { return prefix##_MIN; }                                                     \
    static constexpr T lowest() { return -prefix##_MAX; }                                                 \
    static constexpr T epsilon() { return prefix##_EPSILON; }                                             \
    static constexpr T denorm_min() { return prefix##_TRUE_MIN; }                                         \
    static constexpr T infinity() { return pinring_infinity; }                                            \
    static constexpr T quiet_NaN() { return pinring_nan; }                                                \
  };
PINRING_LIMITS(float, FLT) PINRING_LIMITS(double, DBL)

#ifdef __PINRING_CPU__  // NVRTC has these built in
template <class _T> constexpr remove_reference_t<_T>&& move(_T&& __x) { return static_cast<remove_reference_t<_T>&&>(__x); }
template <class _T> constexpr _T&& forward(remove_reference_t<_T>& __x) { return static_cast<_T&&>(__x); }
template <class _T>
class initializer_list {
  const _T* __items = nullptr;
  size_t __size = 0;
  constexpr initializer_list(const _T* __first, size_t __count) : __items(__first), __size(__count) {}

 public:
  constexpr initializer_list() = default;
  constexpr size_t size() const { return __size; }
  constexpr const _T* begin() const { return __items; }
  constexpr const _T* end() const { return __items + __size; }
};
#endif
template <class _T, _T... _items> struct integer_sequence { static constexpr size_t size() { return sizeof...(_items); } };
template <size_t... _items> using index_sequence = integer_sequence<size_t, _items...>;
template <class _T, size_t _left, _T... _items> struct __count_up : __count_up<_T, _left - 1, _T(_left - 1), _items...> {};
template <class _T, _T... _items> struct __count_up<_T, 0, _items...> { using type = integer_sequence<_T, _items...>; };
template <class _T, _T _size> using make_integer_sequence = typename __count_up<_T, _size>::type;
template <size_t _size> using make_index_sequence = make_integer_sequence<size_t, _size>;
template <class _T> constexpr void swap(_T& __a, _T& __b) { _T __old = move(__a); __a = move(__b); __b = move(__old); }
template <class _T, class _U> struct pair { _T first; _U second; };
template <class _T, class _U> constexpr pair<_T, _U> make_pair(_T __a, _U __b) { return {__a, __b}; }

template <class _T> constexpr const _T& min(const _T& __a, const _T& __b) { return __b < __a ? __b : __a; }
template <class _T> constexpr const _T& max(const _T& __a, const _T& __b) { return __a < __b ? __b : __a; }
template <class _T>
constexpr const _T& clamp(const _T& __x, const _T& __low, const _T& __high) { return std::min(std::max(__x, __low), __high); }

}  // namespace std

#undef PINRING_TYPE
#undef PINRING_STRIP
#undef PINRING_TEST
#undef PINRING_LIMITS
#endif
