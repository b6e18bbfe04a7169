// The formula table on vectors of float32 and float64.
#pragma once

#include <spool/core/kernels/cpu/elementwise/math-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

#include <tuple>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// The table's words that math-inl.h lacks.
// clang-format off
template <class V> V negate(V x) { return hn::Neg(x); }
template <class V> V abs(V x) { return hn::Abs(x); }
template <class V> V floor(V x) { return hn::Floor(x); }
template <class V> V ceil(V x) { return hn::Ceil(x); }
template <class V> V sqrt(V x) { return hn::Sqrt(x); }
template <class V> V copy_sign(V size, V sign) { return hn::CopySign(size, sign); }
template <class V> V mul_add(V a, V b, V c) { return hn::MulAdd(a, b, c); }
template <class V> V neg_mul_add(V a, V b, V c) { return hn::NegMulAdd(a, b, c); }
template <class Mask, class V> V choose(Mask holds, V a, V b) { return hn::IfThenElse(holds, a, b); }
template <class Mask, class V> V only_where(Mask holds, V x) { return hn::IfThenElseZero(holds, x); }
template <class Mask, class V> V zero_where(Mask holds, V x) { return hn::IfThenZeroElse(holds, x); }
// clang-format on

template <class V>
V round(V x) {
  return lane_by_lane([](auto value, auto) { return std::rint(value); }, x, x);
}

template <class V>
V erfc(V x) {
  return lane_by_lane([](auto value, auto) { return std::erfc(value); }, x, x);
}

// std::lgamma writes to a global.
template <class V>
V lgamma(V x) {
  int sign = 0;
  return lane_by_lane(
      [&](auto value, auto) { return static_cast<Lane<V>>(::lgamma_r(value, &sign)); }, x, x);
}

template <class V>
V atan2(V a, V b) {
  return lane_by_lane([](auto y, auto x) { return std::atan2(y, x); }, a, b);
}

#define SPOOL_FORMULA_TABLE
#include <spool/core/kernels/primitives/formula.h>

// Unrolled is for the formulas that are so cheap that the loop around them shows.
template <auto Function, class T, bool Unrolled, Along First, Along Others, size_t... I>
HWY_FLATTEN void map_rows(const Slab& slab) {
  const auto [rows, columns, planes] = slab;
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
constexpr SlabKernel map_slab = map_rows<Function, T, false, Along::either, Along::either, I...>;

template <auto Function, class T, size_t... I>
void map_cheap(const Slab& slab) {
  if (((slab.planes[I + 1].column_stride == 0) || ...))
    return map_rows<Function, T, true, Along::either, Along::either, I...>(slab);
  map_rows<Function, T, true, Along::dense, Along::dense, I...>(slab);
}

template <Formula Kind, class V>
V arithmetic(V a, V b) {
  if constexpr (Kind == Formula::chain) return unless_zero(a, a * b);
  return Kind == Formula::add ? a + b : Kind == Formula::subtract ? a - b : a * b;
}

template <Formula Kind, class T, Along First, Along Second>
HWY_FLATTEN void map_arithmetic_rows(const Slab& slab) {
  if (!is_short<T>(slab.columns))
    return map_rows<arithmetic<Kind, Vector<T>>, T, true, First, Second, 0, 1>(slab);
  cover_short_rows(Tag<T>(), slab.columns, [&](auto tag, auto... columns) HWY_ATTR {
    const int64_t rows = slab.rows;
    const Plane out = slab.plane(0);
    const Plane first = slab.plane(1);
    const Plane second = slab.plane(2);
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
void map_arithmetic(const Slab& slab) {
  using enum Along;
  if (slab.planes[1].column_stride == 0)
    return map_arithmetic_rows<Kind, T, constant, either>(slab);
  if (slab.planes[2].column_stride == 0) return map_arithmetic_rows<Kind, T, dense, constant>(slab);
  map_arithmetic_rows<Kind, T, dense, dense>(slab);
}

// x to the power Halves / 2.
template <int Halves, class V>
V usual_power(V x) {
  if constexpr (Halves == -1) {
    return splat<V>(1) / usual_power<1>(x);
  } else if constexpr (Halves < 0) {
    return usual_power<-Halves>(splat<V>(1) / x);
  } else if constexpr (Halves == 1) {
    return hn::IfThenElse(x == splat<V>(-infinity), hn::Neg(x), hn::Sqrt(x + splat<V>(0)));
  } else {
    return Halves == 2 ? x : Halves == 4 ? x * x : x * x * x;
  }
}

// The usual exponents, and those of their derivatives, need no logarithm.
template <class T, int... Halves>
void map_power(const Slab& slab) {
  const Plane& exponent = slab.planes[2];
  const bool is_one_number =
      exponent.column_stride == 0 && (exponent.row_stride == 0 || slab.rows == 1);
  SlabKernel kernel = map_slab<pow<Vector<T>>, T, 0, 1>;
  ((kernel = is_one_number && 2 * *exponent.row<T>(0) == Halves
                 ? map_slab<usual_power<Halves, Vector<T>>, T, 0>
                 : kernel),
   ...);
  kernel(slab);
}

template <class T, Formula Name, auto Function, size_t... I>
SlabKernel kernel_of(Entry<Name, Function> /*entry*/, std::index_sequence<I...> /*inputs*/) {
  using enum Formula;
  if constexpr (Name == add || Name == subtract || Name == multiply || Name == chain) {
    return map_arithmetic<Name, T>;
  } else if constexpr (Name == pow) {
    return map_power<T, -4, -2, -1, 1, 4, 6>;
  } else if constexpr (Name == relu || Name == relu_backward || Name == add_product ||
                       Name == add_chain) {
    return map_cheap<Function, T, I...>;
  } else {
    return map_slab<Function, T, I...>;
  }
}

SlabKernel find_formula(Formula formula, DType dtype) {
  return dispatch_floating(dtype, [&]<class T>() {
    return visit_formula<Vector<T>>(
        formula, []<class E>(E entry) { return kernel_of<T>(entry, typename E::Indices()); });
  });
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
