// The fast Fourier transform, with one signal in each lane. So no pass shuffles a vector, any radix
// fills all lanes, and a signal's bits do not depend on its neighbours.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// One complex number of each signal.
template <class T>
struct Point {
  static constexpr int64_t size = 2 * lanes<T>;

  static HWY_INLINE Point zero() { return {hn::Zero(Tag<T>()), hn::Zero(Tag<T>())}; }
  static HWY_INLINE Point at(const T* points, int64_t index) {
    return {load(points + index * size), load(points + index * size + lanes<T>)};
  }
  static HWY_INLINE Point root(const T* roots, int64_t index) {
    return {hn::Set(Tag<T>(), roots[2 * index]), hn::Set(Tag<T>(), roots[2 * index + 1])};
  }
  HWY_INLINE void put(T* points, int64_t index) const {
    store(real, points + index * size);
    store(imag, points + index * size + lanes<T>);
  }

  HWY_INLINE Point operator+(const Point& z) const { return {real + z.real, imag + z.imag}; }
  HWY_INLINE Point operator-(const Point& z) const { return {real - z.real, imag - z.imag}; }
  HWY_INLINE Point operator*(const Point& z) const {
    return {hn::NegMulAdd(imag, z.imag, real * z.real), hn::MulAdd(imag, z.real, real * z.imag)};
  }
  HWY_INLINE Point operator*(T factor) const {
    return {real * hn::Set(Tag<T>(), factor), imag * hn::Set(Tag<T>(), factor)};
  }
  HWY_INLINE Point plus(const Point& z, Vector<T> factor) const {
    return {hn::MulAdd(z.real, factor, real), hn::MulAdd(z.imag, factor, imag)};
  }
  HWY_INLINE Point plus_i(const Point& z) const { return {real - z.imag, imag + z.real}; }
  HWY_INLINE Point minus_i(const Point& z) const { return {real + z.imag, imag - z.real}; }
  HWY_INLINE Point conjugate() const { return {real, hn::Neg(imag)}; }

  Vector<T> real, imag;
};

// Turns each block of `radix` times `part` points into `radix` shorter problems. With a Radix of 0,
// it takes any odd one.
template <int Radix, class T>
HWY_NOINLINE void split_blocks(const FourierPlan& plan, T* points, int given_radix, int64_t part) {
  using P = Point<T>;
  const int radix = Radix != 0 ? Radix : given_radix;
  const T* const roots = std::get<std::vector<T>>(plan.roots).data();
  const int64_t step = plan.length / (radix * part), count = plan.points;
  P sums[(Radix != 0 ? Radix : largest_radix) / 2], gaps[std::size(sums)];
  for (int64_t block = 0; block < count; block += radix * part) {
    for (int64_t j = 0; j < part; ++j) {
      T* const first = points + (block + j) * P::size;
      const auto put = [&](int q, const P& y) HWY_ATTR {
        (j == 0 ? y : y * P::root(roots, q * j * step)).put(first, q * part);
      };
      const P x = P::at(first, 0);
      if constexpr (Radix == 2) {
        const P y = P::at(first, part);
        (x + y).put(first, 0);
        put(1, x - y);
      } else if constexpr (Radix == 4) {
        const P b = P::at(first, part), c = P::at(first, 2 * part), d = P::at(first, 3 * part);
        ((x + c) + (b + d)).put(first, 0);
        put(1, (x - c).minus_i(b - d));
        put(2, (x + c) - (b + d));
        put(3, (x - c).plus_i(b - d));
      } else {
        P total = x;
#pragma GCC unroll 2
        for (int p = 1; 2 * p < radix; ++p) {
          const P a = P::at(first, p * part), b = P::at(first, (radix - p) * part);
          sums[p - 1] = a + b;
          gaps[p - 1] = a - b;
          total = total + sums[p - 1];
        }
        total.put(first, 0);
#pragma GCC unroll 2
        for (int q = 1; 2 * q < radix; ++q) {
          P even = x, odd = P::zero();
#pragma GCC unroll 2
          for (int p = 1; 2 * p < radix; ++p) {
            const P root = P::root(roots, p * q % radix * part * step);
            even = even.plus(sums[p - 1], root.real);
            odd = odd.plus(gaps[p - 1], root.imag);
          }
          put(q, even.plus_i(odd));
          put(radix - q, even.minus_i(odd));
        }
      }
    }
  }
}

template <class T>
void transform_points(const FourierPlan& plan, T* points) {
  int64_t part = plan.points;
  for (const int radix : plan.radices) {
    const auto split = radix == 4   ? split_blocks<4, T>
                       : radix == 2 ? split_blocks<2, T>
                       : radix == 5 ? split_blocks<5, T>
                                    : split_blocks<0, T>;
    split(plan, points, radix, part /= radix);
  }
}

// Between the operands, in which a signal is a row, and points.
template <class T>
HWY_NOINLINE void move_signals(Operands parts, int64_t first, int64_t count, T* points,
                               bool is_packed, bool inwards) {
  const int64_t length = parts[0]->shape()[-1];
  for (size_t i = 0; i < parts.size(); ++i) {
    const Matrix<T> rows = {parts[i]->data<T>() + first * length, length};
    const Matrix<T> turned = {points + i * lanes<T>, is_packed ? lanes<T> : Point<T>::size};
    inwards ? copy_matrix(turned, rows.transposed(), length, count)
            : copy_matrix(rows, turned.transposed(), count, length);
  }
}

template <class T>
void transform_signals(const FourierWork& work) {
  using P = Point<T>;
  const FourierPlan& plan = work.plan;
  const int64_t n = plan.length, half = plan.points;
  const int64_t given = work.inputs[0]->shape()[-1], wanted = work.outputs[0]->shape()[-1];
  const bool takes_pairs = half != n, is_transposed = work.outputs.size() == 1;
  const T* const roots = std::get<std::vector<T>>(plan.roots).data();
  const int32_t* const places = plan.places.data();
  const auto scale = static_cast<T>(work.instruction.scale);
  const T inner_scale = work.instruction.doubles ? 2 * scale : scale;
  const auto weight = [&](int64_t bin) { return bin == 0 || 2 * bin == n ? scale : inner_scale; };

  const Array scratch({2, half + 1, P::size}, dtype_of<T>);
  T* const a = scratch.data<T>();
  T* const b = a + (half + 1) * P::size;
  for (int64_t first = work.begin; first < work.end; first += lanes<T>) {
    const int64_t count = std::min(lanes<T>, work.end - first);
    if (count < lanes<T> || (work.inputs.size() == 1 && !takes_pairs))
      std::fill_n(a, scratch.numel(), 0);
    if (!is_transposed) {
      move_signals(work.inputs, first, count, a, takes_pairs, true);
      transform_points(plan, a);
      for (int64_t k = 0; k < wanted; ++k) {
        P z = P::at(a, places[k]);
        if (takes_pairs) {  // z and its mirror image hold the bins of the even and the odd samples
          const P mirror = P::at(a, places[half - k]).conjugate();
          z = (z + mirror).minus_i((z - mirror) * P::root(roots, k));
        }
        (z * (takes_pairs ? weight(k) / 2 : weight(k))).put(b, k);
      }
    } else {
      move_signals(work.inputs, first, count, b, false, true);
      const auto bin = [&](int64_t k) HWY_ATTR {
        if (k >= given) return P::zero();
        const P z = P::at(b, k);
        return k == 0 || 2 * k == n ? P{z.real, P::zero().imag} * scale
                                    : z * (takes_pairs ? inner_scale / 2 : inner_scale);
      };
      for (int64_t k = 0; k < half; ++k) {
        P z = bin(k);
        if (takes_pairs) {
          const P mirror = bin(half - k).conjugate();
          z = (z + mirror).plus_i((z - mirror) * P::root(roots, k).conjugate());
        }
        z.put(a, k);
      }
      transform_points(plan, a);
      // Read backwards, a transform is the one that turns the other way.
      for (int64_t j = 0; j < half; ++j) P::at(a, places[half - j]).put(b, j);
    }
    move_signals(work.outputs, first, count, b, takes_pairs && is_transposed, false);
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
