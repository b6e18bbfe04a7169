// Random numbers, a vector of blocks at a time.
#pragma once

#include <spool/core/kernels/cpu/elementwise/math-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

using Bits = Vector<uint64_t>;

HWY_INLINE Bits bits_of(uint64_t value) { return hn::Set(Tag<uint64_t>(), value); }

HWY_INLINE Bits multiply_low_halves(Bits words, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return bits_of((hn::GetLane(words) & UINT32_MAX) * factor);
#else
  return hn::MulEven(hn::BitCast(Tag<uint32_t>(), words), hn::Set(Tag<uint32_t>(), factor));
#endif
}

// random_block() in each lane, from `offset` on, as two numbers of 64 bits. A word is the low half
// of its lane.
HWY_INLINE std::array<Bits, 2> random_blocks(RandomState state, int64_t offset) {
  const Bits counter = hn::Iota(Tag<uint64_t>(), 0) + bits_of(state.counter + offset);
  std::array<Bits, 4> words = {counter, hn::ShiftRight<32>(counter), bits_of(0), bits_of(0)};
  std::array<uint64_t, 2> key = {state.seed, state.seed >> 32};
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const Bits first = multiply_low_halves(words[0], philox_factors[0]);
    const Bits second = multiply_low_halves(words[2], philox_factors[1]);
    words = {hn::ShiftRight<32>(second) ^ words[1] ^ bits_of(key[0]), second,
             hn::ShiftRight<32>(first) ^ words[3] ^ bits_of(key[1]), first};
    key = {key[0] + philox_steps[0], key[1] + philox_steps[1]};
  }
  const Bits low = bits_of(UINT32_MAX);
  return {hn::ShiftLeft<32>(words[0]) | (words[1] & low),
          hn::ShiftLeft<32>(words[2]) | (words[3] & low)};
}

// Fills an array two elements at a time. `make_pairs` turns the two halves of a vector of blocks
// into the first and the second elements of their pairs.
template <class T, class MakePairs>
void draw_pairs(const Array& out, RandomState start, const MakePairs& make_pairs) {
  constexpr int64_t batch = 64;
  share_out(divide_up(out.numel(), 2 * batch), 8 * batch, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t first = begin * batch; first < end * batch; first += batch) {
      const int64_t count = std::min(2 * batch, out.numel() - 2 * first);
      std::array<std::array<std::conditional_t<std::floating_point<T>, double, uint64_t>, batch>, 2>
          made;
      for (int64_t i = 0; 2 * i < count; i += lanes<uint64_t>) {
        const auto blocks = random_blocks(start, first + i);
        const auto pairs = make_pairs(blocks[0], blocks[1]);
        store(pairs[0], &made[0][i]);
        store(pairs[1], &made[1][i]);
      }
      T* const elements = out.data<T>() + 2 * first;
      for (int64_t i = 0; i < count / 2; ++i) {
        elements[2 * i] = static_cast<T>(made[0][i]);
        elements[2 * i + 1] = static_cast<T>(made[1][i]);
      }
      if (count % 2 != 0) elements[count - 1] = static_cast<T>(made[0][count / 2]);
    }
  });
}

// Only as many bits as T holds are used, so that nothing rounds up to 1.
template <class T>
HWY_INLINE Vector<double> unit_interval(Bits bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return hn::ConvertTo(Tag<double>(),
                       hn::BitCast(Tag<int64_t>(), hn::ShiftRight<64 - digits>(bits))) *
         splat<Vector<double>>(1 / static_cast<double>(uint64_t{1} << digits));
}

template <class T>
void draw_floating(const Array& out, const Random& instruction) {
  using V = Vector<double>;
  if (instruction.distribution == Distribution::uniform) {
    return draw_pairs<T>(out, instruction.stream(), [](Bits a, Bits b) HWY_ATTR {
      return std::array{unit_interval<T>(a), unit_interval<T>(b)};
    });
  }
  // By the Box-Muller transform.
  draw_pairs<T>(out, instruction.stream(), [](Bits a, Bits b) HWY_ATTR {
    const Tag<double> tag;
    const V radius = hn::Sqrt(splat<V>(-2) * hn::Log(tag, splat<V>(1) - unit_interval<double>(a)));
    const V angle = splat<V>(2 * std::numbers::pi) * unit_interval<double>(b);
    return std::array{radius * hn::Cos(tag, angle), radius * hn::Sin(tag, angle)};
  });
}

// Integers are left as their 64 random bits.
void draw_elements(const Array& out, const Random& instruction) {
  if (instruction.distribution == Distribution::integers)
    return draw_pairs<int64_t>(out, instruction.stream(),
                               [](Bits a, Bits b) HWY_ATTR { return std::array{a, b}; });
  dispatch_floating(out.dtype(), [&]<class T>() { draw_floating<T>(out, instruction); });
}

// The high word of bits * range, whose bias is under range / 2^64.
uint64_t below(uint64_t bits, uint64_t range) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * range >> 64);
}

void run_in_vectors(const Random& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  draw_elements(out, instruction);
  if (instruction.distribution != Distribution::integers) return;
  const auto base = static_cast<uint64_t>(instruction.low);
  const uint64_t range = static_cast<uint64_t>(instruction.high) - base;
  for (int64_t& element : out.elements<int64_t>())
    element = static_cast<int64_t>(base + below(element, range));
}

// By the Fisher-Yates shuffle, in place: an element's random bits are read before it is written.
void run_in_vectors(const Shuffle& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  draw_elements(out, {Distribution::integers, instruction.start});
  const std::span<int64_t> order = out.elements<int64_t>();
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const uint64_t other = below(order[i], i + 1);
    order[i] = order[other];
    order[other] = i;
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
