#include <spool/core/kernels/generate.h>
#include <spool/core/kernels/plain.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <numbers>

namespace spool::detail::kernels {
namespace {

// Fills a new array two elements at a time, each pair from two words of 64 random bits.
template <class T>
Array draw_pairs(Generator& generator, const Shape& shape, const auto& make_pair) {
  Array out(shape, dtype_of<T>);
  const int64_t pairs = divide_up(out.numel(), 2);
  const RandomState start = generator.advance(pairs);
  share_out(pairs, 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto words = random_block(start, i);
      const auto [first, second] =
          make_pair(uint64_t{words[0]} << 32 | words[1], uint64_t{words[2]} << 32 | words[3]);
      out.data<T>()[2 * i] = static_cast<T>(first);
      if (2 * i + 1 < out.numel()) out.data<T>()[2 * i + 1] = static_cast<T>(second);
    }
  });
  return out;
}

// Only as many bits as T holds are used, so that nothing rounds up to 1.
template <class T>
T unit_interval(uint64_t bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<int64_t>(bits >> (64 - digits))) /
         static_cast<T>(uint64_t{1} << digits);
}

// The high word of bits * range, whose bias is under range / 2^64.
uint64_t below(uint64_t bits, uint64_t range) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * range >> 64);
}

}  // namespace

Array ramp(int64_t count, Scalar start, Scalar step, DType dtype) {
  Array out({count}, dtype);
  const bool whole = !is_floating(start.dtype()) && !is_floating(step.dtype());
  dispatch(dtype, [&]<class T>() {
    for (int64_t i = 0; i < count; ++i) {
      out.data<T>()[i] =
          whole ? convert<T>(
                      wrapping_add(start.to<int64_t>(), wrapping_multiply(i, step.to<int64_t>())))
                : convert<T>(start.to<double>() + static_cast<double>(i) * step.to<double>());
    }
  });
  return out;
}

Array uniform(Generator& generator, const Shape& shape, DType dtype) {
  return dispatch_floating(dtype, [&]<class T>() {
    return draw_pairs<T>(generator, shape, [](uint64_t a, uint64_t b) {
      return std::pair(unit_interval<T>(a), unit_interval<T>(b));
    });
  });
}

// By the Box-Muller transform.
Array normal(Generator& generator, const Shape& shape, DType dtype) {
  return dispatch_floating(dtype, [&]<class T>() {
    return draw_pairs<T>(generator, shape, [](uint64_t a, uint64_t b) {
      const double radius = std::sqrt(-2 * std::log(1 - unit_interval<double>(a)));
      const double angle = 2 * std::numbers::pi * unit_interval<double>(b);
      return std::pair(radius * std::cos(angle), radius * std::sin(angle));
    });
  });
}

Array integers(Generator& generator, const Shape& shape, int64_t low, int64_t high) {
  const auto base = static_cast<uint64_t>(low);
  const uint64_t range = static_cast<uint64_t>(high) - base;
  return draw_pairs<int64_t>(generator, shape, [&](uint64_t a, uint64_t b) {
    return std::pair(base + below(a, range), base + below(b, range));
  });
}

// By the Fisher-Yates shuffle, in place: an element's random bits are read before it is written.
Array permutation(Generator& generator, int64_t count) {
  Array out = draw_pairs<int64_t>(generator, {count},
                                  [](uint64_t a, uint64_t b) { return std::pair(a, b); });
  const std::span<int64_t> order = out.elements<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t other = below(order[i], i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return out;
}

}  // namespace spool::detail::kernels
