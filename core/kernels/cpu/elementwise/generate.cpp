#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <numbers>

namespace spool::detail::kernels::cpu {
namespace {

// Fills an array two elements at a time, each pair from two words of 64 random bits.
template <class T>
void draw_pairs(const Array& out, RandomState start, const auto& make_pair) {
  const std::span<T> elements = out.elements<T>();
  share_out(divide_up(out.numel(), 2), 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto words = random_block(start, i);
      const auto [first, second] =
          make_pair(uint64_t{words[0]} << 32 | words[1], uint64_t{words[2]} << 32 | words[3]);
      elements[2 * i] = static_cast<T>(first);
      if (2 * i + 1 < out.numel()) elements[2 * i + 1] = static_cast<T>(second);
    }
  });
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

void run(const Ramp& instruction, Operands /*inputs*/, Operands outputs) {
  const Scalar start = instruction.start;
  const Scalar step = instruction.step;
  const bool whole = instruction.is_whole();
  dispatch(outputs[0]->dtype(), [&]<class T>() {
    const std::span<T> out = outputs[0]->elements<T>();
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      out[i] = whole ? convert<T>(wrapping_add(start.to<int64_t>(),
                                               wrapping_multiply(i, step.to<int64_t>())))
                     : convert<T>(start.to<double>() + static_cast<double>(i) * step.to<double>());
    }
  });
}

void run(const Random& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  if (instruction.distribution == Distribution::integers) {
    const auto base = static_cast<uint64_t>(instruction.low);
    const uint64_t range = static_cast<uint64_t>(instruction.high) - base;
    return draw_pairs<int64_t>(out, instruction.start, [&](uint64_t a, uint64_t b) {
      return std::pair(base + below(a, range), base + below(b, range));
    });
  }
  dispatch_floating(out.dtype(), [&]<class T>() {
    if (instruction.distribution == Distribution::uniform) {
      return draw_pairs<T>(out, instruction.start, [](uint64_t a, uint64_t b) {
        return std::pair(unit_interval<T>(a), unit_interval<T>(b));
      });
    }
    // By the Box-Muller transform.
    draw_pairs<T>(out, instruction.start, [](uint64_t a, uint64_t b) {
      const double radius = std::sqrt(-2 * std::log(1 - unit_interval<double>(a)));
      const double angle = 2 * std::numbers::pi * unit_interval<double>(b);
      return std::pair(radius * std::cos(angle), radius * std::sin(angle));
    });
  });
}

// By the Fisher-Yates shuffle, in place: an element's random bits are read before it is written.
void run(const Shuffle& instruction, Operands /*inputs*/, Operands outputs) {
  draw_pairs<int64_t>(*outputs[0], instruction.start,
                      [](uint64_t a, uint64_t b) { return std::pair(a, b); });
  const std::span<int64_t> order = outputs[0]->elements<int64_t>();
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const uint64_t other = below(order[i], i + 1);
    order[i] = order[other];
    order[other] = i;
  }
}

}  // namespace spool::detail::kernels::cpu
