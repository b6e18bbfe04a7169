#include <spool/core/error.h>
#include <spool/core/kernels/formula.h>
#include <spool/core/kernels/plain.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

template <class T>
struct Formulas {
  static bool is_negative(T x) { return static_cast<int64_t>(x) < 0; }

  static T same(T x) { return x; }
  static T negate(T x) { return wrapping_subtract(T{0}, x); }
  static T abs(T x) { return is_negative(x) ? negate(x) : x; }
  static T sign(T x) { return is_negative(x) ? negate(1) : static_cast<T>(x != 0); }
  static T relu(T x) { return std::max(x, T{0}); }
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
TileKernel kernel_for(Out (* /*signature*/)(In...)) {
  return [](const Tile& tile) {
    plain_tile<Out, In...>(tile, [](In... values) { return Function(values...); });
  };
}

template <auto Function>
TileKernel kernel() {
  return kernel_for<Function>(Function);
}

}  // namespace

TileKernel integer_kernel(Formula formula, DType dtype) {
  return dispatch(dtype, [&]<class T>() -> TileKernel {
    if constexpr (std::integral<T>) {
      using F = Formulas<T>;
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
        case Formula::pow: return kernel<F::pow>();
        case Formula::maximum: return kernel<F::maximum>();
        case Formula::minimum: return kernel<F::minimum>();
        case Formula::clamp: return kernel<F::clamp>();
        default: break;
      }
    }
    throw DTypeError("this function takes float32 or float64, not {}", dtype);
  });
}

}  // namespace spool::detail::kernels
