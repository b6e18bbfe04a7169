// The arithmetic of every elementwise op on float32 and float64.
#include <spool/core/kernels/formula.h>

#include <tuple>
#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/formulas.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

template <class V>
struct Formulas {
  static V number(double value) { return splat<V>(value); }

  static V negate(V x) { return hn::Neg(x); }
  static V abs(V x) { return hn::Abs(x); }
  static V sign(V x) {
    return hn::IfThenElseZero(hn::Abs(x) > number(0), hn::CopySign(number(1), x));
  }
  static V floor(V x) { return hn::Floor(x); }
  static V ceil(V x) { return hn::Ceil(x); }
  static V round(V x) {
    return lane_by_lane([](auto value, auto) { return std::rint(value); }, x, x);
  }
  static V sqrt(V x) { return hn::Sqrt(x); }
  static V rsqrt(V x) { return number(1) / hn::Sqrt(x); }

  static V add_product(V total, V a, V b) { return total + a * b; }
  static V divide(V a, V b) { return a / b; }
  static V pow(V a, V b) {
    // A square and its derivative are by far the most common powers.
    if (hn::AllTrue(hn::DFromV<V>(), b == number(2))) return a * a;
    if (hn::AllTrue(hn::DFromV<V>(), b == number(1))) return a;
    return lane_by_lane([](auto x, auto y) { return std::pow(x, y); }, a, b);
  }
  static V atan2(V a, V b) {
    return lane_by_lane([](auto y, auto x) { return std::atan2(y, x); }, a, b);
  }
  static V clamp(V x, V low, V high) { return minimum(maximum(x, low), high); }

  static V relu(V x) { return hn::IfThenZeroElse(x <= number(0), x); }
  static V leaky_relu(V x, V slope) { return hn::IfThenElse(x > number(0), x, x * slope); }
  static V elu(V x, V alpha) { return hn::IfThenElse(x > number(0), x, alpha * expm1(x)); }
  static V silu(V x) { return x * sigmoid(x); }
  static V softplus(V x) { return relu(x) + log1p(exp(hn::Neg(hn::Abs(x)))); }
  static V gelu(V x) { return x * normal(x).cdf; }

  static V tanh_backward(V grad, V y) { return grad * hn::NegMulAdd(y, y, number(1)); }
  static V sigmoid_backward(V grad, V y) { return grad * y * (number(1) - y); }
  static V relu_backward(V grad, V y) { return hn::IfThenZeroElse(y <= number(0), grad); }

  static V gelu_backward(V grad, V x) {
    const auto [cdf, density] = normal(x);
    return grad * hn::MulAdd(x, density, cdf);
  }

  static V silu_backward(V grad, V x) {
    const V gate = sigmoid(x);
    return grad * gate * hn::MulAdd(x, number(1) - gate, number(1));
  }

  // The parts of a softmax, given the row's `peak` and the `total` of its shifted exponentials.
  // A row that is all masked has the peak -inf and the total 0, and must not turn into NaN.
  static V shift(V peak) { return hn::IfThenZeroElse(hn::IsInf(peak), peak); }
  static V shifted_exp(V x, V peak) { return exp(x - shift(peak)); }
  static V shifted_log(V total, V peak) { return log(total) + shift(peak); }
  static V divide_or_zero(V x, V total) {
    return hn::IfThenZeroElse(total == number(0), x / total);
  }
  static V log_softmax(V x, V peak, V log_total) {
    return hn::IfThenElse(peak == number(-infinity), peak, x - shift(peak) - log_total);
  }
  static V softmax_backward(V grad, V y, V sum) { return y * (grad - sum); }
  static V log_softmax_backward(V grad, V y, V sum) { return hn::NegMulAdd(exp(y), sum, grad); }
};

// Unrolled is for the formulas that are so cheap that the loop around them shows.
template <auto Function, class T, bool Unrolled, Along First, Along Others, size_t... I>
HWY_FLATTEN void map_rows(const Tile& tile) {
  const auto [rows, columns, planes] = tile;
  for (int64_t row = 0; row < rows; ++row) {
    T* out = planes[0].template row<T>(row);
    const std::tuple in = {Row<T, (I == 0 ? First : Others)>(planes[I + 1], row)...};
    // The last vector is computed first, since the output may be one of the inputs.
    const auto last = Function(std::get<I>(in).last(columns)...);
    int64_t i = 0;
    for (; Unrolled && i + 4 * lanes<T> < columns; i += 4 * lanes<T>) {
      look_ahead<4 * lanes<T>>(out + i);
      (std::get<I>(in).template look_ahead_of<4 * lanes<T>>(i), ...);
#pragma GCC unroll 4
      for (int64_t j = 0; j < 4 * lanes<T>; j += lanes<T>)
        store(Function(std::get<I>(in).at(i + j)...), out + i + j);
    }
    for (; i + lanes<T> < columns; i += lanes<T>)
      store(Function(std::get<I>(in).at(i)...), out + i);
    store_last(last, out, columns);
  }
}

template <auto Function, class T, size_t... I>
constexpr TileKernel map_tile = map_rows<Function, T, false, Along::either, Along::either, I...>;

template <auto Function, class T, size_t... I>
void map_cheap(const Tile& tile) {
  if (((tile.planes[I + 1].column_stride == 0) || ...))
    return map_rows<Function, T, true, Along::either, Along::either, I...>(tile);
  map_rows<Function, T, true, Along::dense, Along::dense, I...>(tile);
}

template <Formula Kind, class V>
V arithmetic(V a, V b) {
  return Kind == Formula::add ? a + b : Kind == Formula::subtract ? a - b : a * b;
}

template <Formula Kind, class T, Along First, Along Second>
HWY_FLATTEN void map_arithmetic_rows(const Tile& tile) {
  if (!is_short<T>(tile.columns))
    return map_rows<arithmetic<Kind, Vector<T>>, T, true, First, Second, 0, 1>(tile);
  cover_short_rows(Tag<T>(), tile.columns, [&](auto tag, auto... columns) HWY_ATTR {
    const int64_t rows = tile.rows;
    const Plane out = tile.plane(0);
    const Plane first = tile.plane(1);
    const Plane second = tile.plane(2);
#pragma GCC unroll 2
    for (int64_t row = 0; row < rows; ++row) {
      look_ahead(out.template row<T>(row));
      const Row<T, First> a(first, row);
      const Row<T, Second> b(second, row);
      store_each(tag, out.template row<T>(row),
                 Placed{columns, arithmetic<Kind>(a.at(columns, tag), b.at(columns, tag))}...);
    }
  });
}

template <Formula Kind, class T>
void map_arithmetic(const Tile& tile) {
  using enum Along;
  if (tile.planes[1].column_stride == 0)
    return map_arithmetic_rows<Kind, T, constant, either>(tile);
  if (tile.planes[2].column_stride == 0) return map_arithmetic_rows<Kind, T, dense, constant>(tile);
  map_arithmetic_rows<Kind, T, dense, dense>(tile);
}

template <class T>
TileKernel find_kernel(Formula formula) {
  using V = Vector<T>;
  using F = Formulas<V>;
  // After the type come the indices of the formula's inputs.
  switch (formula) {
    case Formula::negate: return map_tile<F::negate, T, 0>;
    case Formula::abs: return map_tile<F::abs, T, 0>;
    case Formula::sign: return map_tile<F::sign, T, 0>;
    case Formula::floor: return map_tile<F::floor, T, 0>;
    case Formula::ceil: return map_tile<F::ceil, T, 0>;
    case Formula::round: return map_tile<F::round, T, 0>;
    case Formula::exp: return map_tile<exp<V>, T, 0>;
    case Formula::expm1: return map_tile<expm1<V>, T, 0>;
    case Formula::log: return map_tile<log<V>, T, 0>;
    case Formula::log1p: return map_tile<log1p<V>, T, 0>;
    case Formula::sqrt: return map_tile<F::sqrt, T, 0>;
    case Formula::rsqrt: return map_tile<F::rsqrt, T, 0>;
    case Formula::sin: return map_tile<sin<V>, T, 0>;
    case Formula::cos: return map_tile<cos<V>, T, 0>;
    case Formula::tanh: return map_tile<tanh<V>, T, 0>;
    case Formula::erf: return map_tile<erf<V>, T, 0>;
    case Formula::sigmoid: return map_tile<sigmoid<V>, T, 0>;
    case Formula::relu: return map_cheap<F::relu, T, 0>;
    case Formula::gelu: return map_tile<F::gelu, T, 0>;
    case Formula::silu: return map_tile<F::silu, T, 0>;
    case Formula::softplus: return map_tile<F::softplus, T, 0>;
    case Formula::add: return map_arithmetic<Formula::add, T>;
    case Formula::subtract: return map_arithmetic<Formula::subtract, T>;
    case Formula::multiply: return map_arithmetic<Formula::multiply, T>;
    case Formula::divide: return map_tile<F::divide, T, 0, 1>;
    case Formula::pow: return map_tile<F::pow, T, 0, 1>;
    case Formula::atan2: return map_tile<F::atan2, T, 0, 1>;
    case Formula::maximum: return map_tile<maximum<V>, T, 0, 1>;
    case Formula::minimum: return map_tile<minimum<V>, T, 0, 1>;
    case Formula::elu: return map_tile<F::elu, T, 0, 1>;
    case Formula::leaky_relu: return map_tile<F::leaky_relu, T, 0, 1>;
    case Formula::clamp: return map_tile<F::clamp, T, 0, 1, 2>;
    case Formula::add_product: return map_cheap<F::add_product, T, 0, 1, 2>;
    case Formula::tanh_backward: return map_tile<F::tanh_backward, T, 0, 1>;
    case Formula::sigmoid_backward: return map_tile<F::sigmoid_backward, T, 0, 1>;
    case Formula::relu_backward: return map_cheap<F::relu_backward, T, 0, 1>;
    case Formula::gelu_backward: return map_tile<F::gelu_backward, T, 0, 1>;
    case Formula::silu_backward: return map_tile<F::silu_backward, T, 0, 1>;
    case Formula::shifted_exp: return map_tile<F::shifted_exp, T, 0, 1>;
    case Formula::shifted_log: return map_tile<F::shifted_log, T, 0, 1>;
    case Formula::divide_or_zero: return map_tile<F::divide_or_zero, T, 0, 1>;
    case Formula::log_softmax: return map_tile<F::log_softmax, T, 0, 1, 2>;
    case Formula::softmax_backward: return map_tile<F::softmax_backward, T, 0, 1, 2>;
    case Formula::log_softmax_backward: return map_tile<F::log_softmax_backward, T, 0, 1, 2>;
  }
  return nullptr;
}

TileKernel find_formula(Formula formula, DType dtype) {
  return dtype == DType::f32 ? find_kernel<float>(formula) : find_kernel<double>(formula);
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(find_formula);

TileKernel vector_kernel(Formula formula, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_formula)(formula, dtype);
}

}  // namespace spool::detail::kernels
#endif
