// Elementary functions on vectors, right for every argument: infinities and NaN included.
// Highway's own are right only inside their stated ranges, so each is guarded here.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {

template <class V>
inline constexpr bool is_single = std::is_same_v<Lane<V>, float>;

/// Calls a scalar function on each lane.
template <class V, class Function>
HWY_INLINE V lane_by_lane(Function function, V a, V b) {
  std::array<Lane<V>, lanes<Lane<V>>> first;
  std::array<Lane<V>, lanes<Lane<V>>> second;
  store(a, first.data());
  store(b, second.data());
  for (size_t i = 0; i < first.size(); ++i) first[i] = function(first[i], second[i]);
  return load(first.data());
}

/// Horner's rule, with the highest coefficient first.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, double highest, Rest... rest) {
  V result = splat<V>(highest);
  ((result = hn::MulAdd(result, x, splat<V>(rest))), ...);
  return result;
}

/// Unlike Highway's Max and Min, these pass on a NaN from either side.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

/// x between the bounds, and some number between them for a NaN.
template <class V>
HWY_INLINE V confine(V x, double low, double high) {
  const V above = hn::IfThenElse(x > splat<V>(low), x, splat<V>(low));
  return hn::Min(above, splat<V>(high));
}

template <class V>
HWY_INLINE V keep_nan(V x, V result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

template <class V>
HWY_INLINE V exp(V x) {
  // Just past the arguments at which the result underflows to 0 and overflows to infinity.
  constexpr double low = is_single<V> ? -104.5 : -746;
  constexpr double high = is_single<V> ? 89 : 710;
  // Masked scores are all below the range, and computing an underflow can take 100 cycles.
  const auto in_range = x > splat<V>(low);
  const V safe = hn::IfThenElseZero(in_range, hn::Min(x, splat<V>(high)));
  return keep_nan(x, hn::IfThenElseZero(in_range, hn::Exp(hn::DFromV<V>(), safe)));
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V near_zero = hn::Expm1(hn::DFromV<V>(), confine(x, -1, 1));
  return hn::IfThenElse(hn::Abs(x) < splat<V>(1), near_zero, exp(x) - splat<V>(1));
}

template <class V>
HWY_INLINE V log(V x) {
  const auto regular = hn::And(x > splat<V>(0), x < splat<V>(infinity));
  const V result = hn::Log(hn::DFromV<V>(), hn::IfThenElse(regular, x, splat<V>(1)));
  // The root is already right for infinity, NaN and negative numbers.
  if (hn::AllTrue(hn::DFromV<V>(), regular)) return result;
  return hn::IfThenElse(regular, result,
                        hn::IfThenElse(x == splat<V>(0), splat<V>(-infinity), hn::Sqrt(x)));
}

/// log(1 + x), scaled to undo the rounding of the sum.
template <class V>
HWY_INLINE V log1p(V x) {
  const V sum = splat<V>(1) + x;
  const V rounded = sum - splat<V>(1);
  const V correction = hn::IfThenElse(rounded == x, splat<V>(1), x / rounded);
  return hn::IfThenElse(rounded == splat<V>(0), x, log(sum) * correction);
}

/// A logarithm to another base. Near a whole number it is the C library's, which meets that
/// exactly.
template <class V, class Function>
HWY_INLINE V scaled_log(V x, double scale, Function function) {
  const V result = log(x) * splat<V>(scale);
  const auto is_near = hn::Abs(result - hn::Floor(result + splat<V>(0.5))) < splat<V>(1e-4);
  if (hn::AllFalse(hn::DFromV<V>(), is_near)) return result;
  return hn::IfThenElse(is_near, lane_by_lane(function, x, x), result);
}

template <class V>
HWY_INLINE V log2(V x) {
  return scaled_log(x, std::numbers::log2e, [](auto value, auto) { return std::log2(value); });
}

template <class V>
HWY_INLINE V log10(V x) {
  return scaled_log(x, std::numbers::log10e, [](auto value, auto) { return std::log10(value); });
}

/// Exact, like the C library's, which takes over where a fused multiply-add would not be.
template <class V>
HWY_INLINE V fmod(V a, V b) {
  const V size = hn::Abs(b);
  const V times = hn::Floor(hn::Abs(a) / size);  // right, or one too many
  const auto is_plain = hn::And(times < splat<V>(0x1p22), size < splat<V>(infinity));
  if (!HWY_NATIVE_FMA || !hn::AllTrue(hn::DFromV<V>(), is_plain))
    return lane_by_lane([](auto x, auto y) { return std::fmod(x, y); }, a, b);
  const V rest = hn::NegMulAdd(times, size, hn::Abs(a));
  return hn::CopySign(rest + hn::IfThenElseZero(rest < splat<V>(0), size), a);
}

/// |a|^b as an exponential, whose rounding float64 keeps out of a float32 result.
template <class V>
HWY_INLINE V power_of_size(V a, V b) {
  std::array<float, lanes<float>> bases;
  std::array<float, lanes<float>> exponents;
  store(hn::Abs(a), bases.data());
  store(b, exponents.data());
  const hn::Rebind<float, Tag<double>> narrow;
  for (int64_t i = 0; i < lanes<float>; i += lanes<double>) {
    const auto base = hn::PromoteTo(Tag<double>(), hn::LoadU(narrow, &bases[i]));
    const auto exponent = hn::PromoteTo(Tag<double>(), hn::LoadU(narrow, &exponents[i]));
    hn::StoreU(hn::DemoteTo(narrow, exp(exponent * log(base))), narrow, &bases[i]);
  }
  return load(bases.data());
}

template <class V>
HWY_INLINE V pow(V a, V b) {
  const hn::DFromV<V> tag;
  if (hn::AllTrue(tag, b == splat<V>(2))) return a * a;
  if (hn::AllTrue(tag, b == splat<V>(1))) return a;
  // Without vectors, the C library is quicker.
  if constexpr (is_single<V> && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128) {
    const V size = power_of_size(a, b);
    const V half = b * splat<V>(0.5);
    const auto is_whole = hn::Floor(b) == b;
    if (hn::AllTrue(tag, hn::AndNot(hn::IsNaN(size), hn::Or(is_whole, a >= splat<V>(0)))))
      return hn::IfThenElse(hn::And(is_whole, hn::Floor(half) < half), hn::CopySign(size, a), size);
  }
  return lane_by_lane([](auto x, auto y) { return std::pow(x, y); }, a, b);
}

/// Highway reduces an angle accurately up to this size. Larger ones go to the C library.
template <class V, class Function>
HWY_INLINE V mend_large_angles(V x, V result, Function function) {
  const auto small = hn::Abs(x) < splat<V>(39000);
  if (hn::AllTrue(hn::DFromV<V>(), small)) return result;
  return hn::IfThenElse(small, result, lane_by_lane(function, x, x));
}

template <class V>
HWY_INLINE V sin(V x) {
  return mend_large_angles(x, hn::Sin(hn::DFromV<V>(), confine(x, -39000, 39000)),
                           [](auto angle, auto) { return std::sin(angle); });
}

template <class V>
HWY_INLINE V cos(V x) {
  return mend_large_angles(x, hn::Cos(hn::DFromV<V>(), confine(x, -39000, 39000)),
                           [](auto angle, auto) { return std::cos(angle); });
}

template <class V>
HWY_INLINE V asin(V x) {
  return hn::IfThenElse(hn::Abs(x) <= splat<V>(1), hn::Asin(hn::DFromV<V>(), confine(x, -1, 1)),
                        splat<V>(NAN));
}

template <class V>
HWY_INLINE V acos(V x) {
  return hn::IfThenElse(hn::Abs(x) <= splat<V>(1), hn::Acos(hn::DFromV<V>(), confine(x, -1, 1)),
                        splat<V>(NAN));
}

template <class V>
HWY_INLINE V atan(V x) {
  return keep_nan(x, hn::Atan(hn::DFromV<V>(), confine(x, -1e17, 1e17)));
}

// The polynomials below are minimax fits, each within 6e-8 of its function on its range.

/// e^x + offset in float32, for x within -87 .. 87, or NaN. With no overflow to guard against, that
/// takes a third of exp()'s work. It stays accurate near x = 0 for an offset of -1.
template <class V>
HWY_INLINE V bounded_exp(V x, double offset = 0) {
  // x = n log 2 + r. Adding this rounds to n, and leaves the exponent of 2^n in the lowest bits.
  const V rounder = splat<V>(0x1.8p23 + 127);
  const V rounded = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
  const hn::DFromV<V> tag;
  const V power = hn::BitCast(
      tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(tag)>(), rounded)));
  constexpr double log2_head = 0x1.63p-1;  // short enough that n times it is exact
  const V n = rounded - rounder;
  const V r = hn::NegMulAdd(n, splat<V>(std::numbers::ln2 - log2_head),
                            hn::NegMulAdd(n, splat<V>(log2_head), x));
  // In pairs, since the length of the chain limits the speed.
  const V series = hn::MulAdd(hn::MulAdd(polynomial(r, 0.00138825297, 0.00836652225), r * r,
                                         polynomial(r, 0.0416671998, 0.166665436)),
                              r * r, polynomial(r, 0.499999982, 1));
  return hn::MulAdd(series * r, power, offset == 0 ? power : power + splat<V>(offset));
}

/// The smaller of |x| and `limit`, or NaN.
template <class V>
HWY_INLINE V size_up_to(V x, double limit) {
  return hn::IfThenElse(hn::Abs(x) > splat<V>(limit), splat<V>(limit), hn::Abs(x));
}

template <class V>
HWY_INLINE V tanh(V x) {
  if constexpr (is_single<V>) {
    const V size = size_up_to(x, 10);
    const V growth = bounded_exp(size + size, -1);
    return hn::CopySignToAbs(growth / (growth + splat<V>(2)), x);
  } else {
    return keep_nan(x, hn::Tanh(hn::DFromV<V>(), confine(x, -20, 20)));
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  if constexpr (is_single<V>) {
    const V size = confine(hn::Abs(x), 0, 4);
    const V near = x * polynomial(x * x, 7.88911951e-05, -0.000802084127, 0.00518953534,
                                  -0.0268544446, 0.112836002, -0.376126271, 1.12837917);
    const V log_erfc =
        polynomial(size, -1.94024908e-05, 0.000413203473, -0.00406008788, 0.0248066219, -0.1077649,
                   -0.633843576, -1.129255, 0.000117630426);
    const V far = splat<V>(1) - bounded_exp(log_erfc);
    return hn::IfThenElse(size < splat<V>(1), near, hn::CopySignToAbs(far, x));
  } else {
    return lane_by_lane([](double value, double) { return std::erf(value); }, x, x);
  }
}

template <class V>
struct Normal {
  V cdf, density;
};

/// The standard normal distribution at x.
template <class V>
HWY_INLINE Normal<V> normal(V x) {
  const V peak = splat<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  const V one = splat<V>(1);
  if constexpr (is_single<V>) {
    // The tail beyond |x| is the bell curve times a smooth function of 1 / (1 + 0.255 |x|).
    constexpr double limit = 12;
    const V size = hn::Min(hn::Abs(x), splat<V>(limit));
    const V bell =
        hn::IfThenElseZero(hn::Abs(x) < splat<V>(limit), bounded_exp(splat<V>(-0.5) * size * size));
    const V t = one / hn::MulAdd(size, splat<V>(0.255), one);
    const V tail = bell * (t * polynomial(t, -0.0829053721, 0.285079922, -0.184194399, 0.221032593,
                                          0.0503833585, 0.109419924, 0.101183949));
    return {hn::IfThenElse(x > splat<V>(0), one - tail, tail), bell * peak};
  } else {
    return {splat<V>(0.5) * (one + erf(x * splat<V>(std::numbers::sqrt2 / 2))),
            exp(splat<V>(-0.5) * x * x) * peak};
  }
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return splat<V>(1) / (splat<V>(1) + exp(hn::Neg(x)));
}

}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
