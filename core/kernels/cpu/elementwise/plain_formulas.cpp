#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/loop/plain.h>

#include <bit>
#include <functional>

namespace spool::detail::kernels::cpu {
namespace {

template <class T>
struct IntegerFormulas {
  static bool is_negative(T x) { return static_cast<int64_t>(x) < 0; }

  static T same(T x) { return x; }
  static T negate(T x) { return wrapping_subtract(T{0}, x); }
  static T abs(T x) { return is_negative(x) ? negate(x) : x; }
  static T sign(T x) { return is_negative(x) ? negate(1) : static_cast<T>(x != 0); }
  static T relu(T x) { return std::max(x, T{0}); }
  static T add_product(T total, T a, T b) { return wrapping_add(total, wrapping_multiply(a, b)); }
  static T maximum(T a, T b) { return std::max(a, b); }
  static T minimum(T a, T b) { return std::min(a, b); }
  static T clamp(T x, T low, T high) { return std::min(std::max(x, low), high); }

  // The ops refuse a divisor of 0, but a compiled one may check later. -1 could overflow.
  static T floor_divide(T a, T b) {
    if (b == 0 || static_cast<int64_t>(b) == -1) return wrapping_multiply(a, b);
    if ((static_cast<uint64_t>(a) | static_cast<uint64_t>(b)) >> 32 == 0)  // which is quicker
      return static_cast<T>(static_cast<uint32_t>(a) / static_cast<uint32_t>(b));
    return static_cast<T>(a / b - (a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0));
  }
  static T remainder(T a, T b) {
    return wrapping_subtract(a, wrapping_multiply(floor_divide(a, b), b));
  }

  // A negative power truncates to 0, unless the base is 1 or -1.
  static T pow(T base, T exponent) {
    if (is_negative(exponent) && abs(base) != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result = wrapping_multiply(result, base);
      base = wrapping_multiply(base, base);
    }
    return result;
  }
};

template <auto Function, class Out, class... In>
SlabKernel kernel_for(Out (* /*signature*/)(In...)) {
  return [](const Slab& slab) {
    plain_slab<Out, In...>(slab, [](In... values) { return Function(values...); });
  };
}

template <auto Function>
SlabKernel kernel() {
  return kernel_for<Function>(Function);
}

template <class T, class Test>
void compare_slab(const Slab& slab) {
  plain_slab<bool, T, T>(slab, Test());
}

// On the elements' bits, and without a branch, which a random mask would mispredict.
template <class T>
void where_slab(const Slab& slab) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, uint8_t>>;
  plain_slab<T, T, T, uint8_t>(slab, [](T a, T b, uint8_t holds) {
    const auto other = std::bit_cast<Bits>(b);
    const Bits change = (std::bit_cast<Bits>(a) ^ other) & -static_cast<Bits>(holds);
    return std::bit_cast<T>(static_cast<Bits>(other ^ change));
  });
}

}  // namespace

SlabKernel plain_kernel(Formula formula, DType dtype) {
  return dispatch(dtype, [&]<class T>() -> SlabKernel {
    switch (formula) {
      case Formula::equal: return compare_slab<T, std::equal_to<>>;
      case Formula::not_equal: return compare_slab<T, std::not_equal_to<>>;
      case Formula::less: return compare_slab<T, std::less<>>;
      case Formula::less_equal: return compare_slab<T, std::less_equal<>>;
      case Formula::where: return where_slab<T>;
      default: break;
    }
    if constexpr (std::integral<T>) {
      using F = IntegerFormulas<T>;
      switch (formula) {
        case Formula::floor:
        case Formula::ceil:
        case Formula::round: return kernel<F::same>();
        case Formula::negate: return kernel<F::negate>();
        case Formula::abs: return kernel<F::abs>();
        case Formula::sign: return kernel<F::sign>();
        case Formula::relu: return kernel<F::relu>();
        case Formula::add: return kernel<wrapping_add<T>>();
        case Formula::subtract: return kernel<wrapping_subtract<T>>();
        case Formula::multiply: return kernel<wrapping_multiply<T>>();
        case Formula::add_product: return kernel<F::add_product>();
        case Formula::pow: return kernel<F::pow>();
        case Formula::maximum: return kernel<F::maximum>();
        case Formula::minimum: return kernel<F::minimum>();
        case Formula::floor_divide: return kernel<F::floor_divide>();
        case Formula::remainder: return kernel<F::remainder>();
        case Formula::clamp: return kernel<F::clamp>();
        default: break;
      }
    }
    refuse_as_not_floating(dtype);
  });
}

}  // namespace spool::detail::kernels::cpu
