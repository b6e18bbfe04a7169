#include <spool/core/kernels/cpu/elementwise/formulas.h>
#include <spool/core/kernels/cpu/loop/plain.h>

#include <algorithm>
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

// A lookup in place of a branch, which a random mask would mispredict every other time.
template <class T>
void where_slab(const Slab& slab) {
  plain_slab<T, T, T, uint8_t>(slab,
                               [](T a, T b, uint8_t holds) { return std::array{b, a}[holds]; });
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
        case Formula::clamp: return kernel<F::clamp>();
        default: break;
      }
    }
    refuse_as_not_floating(dtype);
  });
}

}  // namespace spool::detail::kernels::cpu
