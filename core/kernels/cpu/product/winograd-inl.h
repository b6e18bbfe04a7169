// Winograd's form of a 3x3 convolution makes 2x2 outputs from 4x4 inputs with 16 products for each
// pair of channels, where the plain sum takes 36.
//
// Along one axis, two outputs are A'((G w) * (B' x)), for three taps w and four inputs x. Both axes
// together turn each square of an image into 16 planes, and the sum over the channels into one
// matrix product for each plane.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t plane_count = 16;
constexpr int64_t block_squares = 48;

// B' x
struct SpreadInputs {
  static constexpr int in = 4, out = 4;
  template <class V>
  static HWY_INLINE std::array<V, 4> of(V a, V b, V c, V d) {
    return {a - c, b + c, c - b, b - d};
  }
};

// A' m
struct CollectOutputs {
  static constexpr int in = 4, out = 2;
  template <class V>
  static HWY_INLINE std::array<V, 2> of(V a, V b, V c, V d) {
    return {a + b + c, b - c - d};
  }
};

// A y
struct SpreadOutputs {
  static constexpr int in = 2, out = 4;
  template <class V>
  static HWY_INLINE std::array<V, 4> of(V a, V b) {
    return {a, a + b, a - b, hn::Neg(b)};
  }
};

// G on both axes, as [planes, taps].
template <class T>
Array weight_transform() {
  constexpr T g[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  Array both({plane_count, 9}, dtype_of<T>);
  for (int plane = 0; plane < plane_count; ++plane) {
    for (int tap = 0; tap < 9; ++tap)
      both.data<T>()[plane * 9 + tap] = g[plane / 4][tap / 3] * g[plane % 4][tap % 3];
  }
  return both;
}

// Applies a rule along both axes of a square, whose cells' channels are at from(i) and to(i). The
// last vector of channels may overlap the one before it, and only one of AVX-512's may be too long.
template <class Rule, class T, class From, class To, size_t... I>
HWY_INLINE void transform(const From& from, const To& to, int64_t channels,
                          std::index_sequence<I...> /*inputs*/) {
  constexpr bool is_masked = lanes<T> > 8;
  const int64_t count = is_masked ? std::min(channels, lanes<T>) : lanes<T>;
  const auto load = [&](const T* at) HWY_ATTR {
    return is_masked ? load_first(at, count) : HWY_NAMESPACE::load(at);
  };
  const auto store = [&](Vector<T> x, T* at) HWY_ATTR {
    is_masked ? store_first(x, at, count) : HWY_NAMESPACE::store(x, at);
  };
  for (int64_t next = 0; next < channels; next += lanes<T>) {
    const int64_t channel = std::min(next, channels - count);
    std::array<std::array<Vector<T>, Rule::out>, Rule::in> rows;
#pragma GCC unroll 4
    for (int row = 0; row < Rule::in; ++row)
      rows[row] = Rule::of(load(from(row * Rule::in + I) + channel)...);
#pragma GCC unroll 4
    for (int column = 0; column < Rule::out; ++column) {
      const auto results = Rule::of(rows[I][column]...);
#pragma GCC unroll 4
      for (int row = 0; row < Rule::out; ++row)
        store(results[row], to(row * Rule::out + column) + channel);
    }
  }
}

// The 2x2 squares that cover some images, counted through from one image to the next.
struct Squares {
  explicit Squares(const Array& images)
      : down(divide_up(images.size(1), 2)),
        across(divide_up(images.size(2), 2)),
        count(images.size(0) * down * across) {}

  int64_t down, across, count;
};

// The 16 planes of a block of squares of some images: for each, a matrix of [squares, channels].
template <class T>
class Planes {
 public:
  Planes(const Array& images, const Squares& squares, Padding padding = {})
      : images_(images),
        squares_(squares),
        padding_(padding),
        channels_(images.size(3)),
        // One more cache line keeps the planes from competing for a set of the cache.
        values_({plane_count, block_squares * channels_ + 16}, images.dtype()),
        outside_(full({channels_}, 0, images.dtype(), Device())) {}

  Matrix<T> operator[](int64_t plane) const {
    return {values_.data<T>() + plane * values_.stride(0), channels_};
  }

  /// Runs a rule from the images to the planes, or with CollectOutputs the other way.
  template <class Rule>
  HWY_FLATTEN void exchange(int64_t first, int64_t count) const {
    constexpr bool writes_images = std::same_as<Rule, CollectOutputs>;
    constexpr int side = writes_images ? Rule::out : Rule::in;
    const int64_t height = images_.size(1);
    const int64_t width = images_.size(2);
    const int64_t channels = channels_;
    const int64_t plane_stride = values_.stride(0);
    T* const outside = outside_.data<T>();
    int64_t column = first % squares_.across;
    int64_t row = first / squares_.across % squares_.down;
    T* image =
        images_.data<T>() + first / squares_.across / squares_.down * height * width * channels;

    for (int64_t i = 0; i < count; ++i) {
      std::array<T*, static_cast<size_t>(side) * side> pixels;
#pragma GCC unroll 16
      for (int cell = 0; cell < side * side; ++cell) {
        const auto y = static_cast<uint64_t>(2 * row - padding_.top + cell / side);
        const auto x = static_cast<uint64_t>(2 * column - padding_.left + cell % side);
        const bool inside = y < static_cast<uint64_t>(height) && x < static_cast<uint64_t>(width);
        pixels[cell] = inside ? image + (y * width + x) * channels : outside;
      }
      T* const square = values_.data<T>() + i * channels;
      const auto pixel = [&](size_t cell) { return pixels[cell]; };
      const auto plane = [=](size_t cell) { return square + cell * plane_stride; };
      if constexpr (writes_images) {
        transform<Rule, T>(plane, pixel, channels, std::make_index_sequence<Rule::in>());
      } else {
        transform<Rule, T>(pixel, plane, channels, std::make_index_sequence<Rule::in>());
      }
      if (++column < squares_.across) continue;
      column = 0;
      if (++row == squares_.down) row = 0, image += height * width * channels;
    }
  }

 private:
  const Array& images_;
  Squares squares_;
  Padding padding_;
  int64_t channels_;
  Array values_;
  Array outside_;  // stands for the pixels beyond the edges: zeros to read, or a place to write
};

template <class T>
void convolve_squares(const Array& y, const Array& x, const Array& w, const Array* bias,
                      Padding padding) {
  const int64_t in = x.size(3);
  const int64_t out = y.size(3);
  const Array weights = vectors().pack_panels(
      reshape(matmul(weight_transform<T>(), reshape(w, {9, in * out})), {plane_count * in, out}));
  const Squares squares(y);
  const int64_t blocks = divide_up(squares.count, block_squares);
  share_out(blocks, block_squares * in * out, [&](int64_t begin, int64_t end) {
    const Planes<T> inputs(x, squares, padding);
    const Planes<T> outputs(y, squares);
    for (int64_t first = begin * block_squares; first < end * block_squares;
         first += block_squares) {
      const int64_t count = std::min(block_squares, squares.count - first);
      inputs.template exchange<SpreadInputs>(first, count);
      for (int64_t plane = 0; plane < plane_count; ++plane) {
        // Plane 5 is added to all four outputs, so it carries the bias.
        vectors().multiply_in_registers(
            Product<T>{.rows = count,
                       .columns = out,
                       .depth = in,
                       .out = outputs[plane],
                       .a = inputs[plane],
                       .b = Matrix<T>::of(weights).from(plane * in),
                       .bias = bias && plane == 5 ? bias->data<T>() : nullptr,
                       .panel_stride = weights.stride(0)});
      }
      outputs.template exchange<CollectOutputs>(first, count);
    }
  });
}

// One element of the weight's gradient, [3, 3, in, out], as a plain sum.
template <class T>
T correlate_one(const Array& x, const Array& y, Padding padding, int64_t element) {
  const int64_t in = x.size(3);
  const int64_t out = y.size(3);
  const int64_t down = element / (3 * in * out) - padding.top;
  const int64_t across = element / (in * out) % 3 - padding.left;
  double total = 0;
  for (int64_t image = 0; image < x.size(0); ++image) {
    for (int64_t row = std::max<int64_t>(-down, 0); row < std::min(y.size(1), x.size(1) - down);
         ++row) {
      const T* xs =
          x.data<T>() + (image * x.size(1) + row + down) * x.size(2) * in + element / out % in;
      const T* ys = y.data<T>() + (image * y.size(1) + row) * y.size(2) * out + element % out;
      for (int64_t i = std::max<int64_t>(-across, 0); i < std::min(y.size(2), x.size(2) - across);
           ++i)
        total += xs[(i + across) * in] * ys[i * out];
    }
  }
  return static_cast<T>(total);
}

// A tap is a signed sum of the planes. Where they cancel to within their rounding, what is left is
// noise, which Adam would scale up to a whole step. Those few are summed again.
template <class T>
bool mend_noise(const Array& taps, const Array& planes, const Array& x, const Array& y,
                Padding padding) {
  const int64_t pairs = planes.size(1);
  const Array sizes = reduce(Reducer::sum, map(Formula::abs, planes), {pairs});
  const Vector<T> rounding = hn::Set(Tag<T>(), 2 * std::numeric_limits<T>::epsilon());
  SmallVector<int64_t, 64> noisy;
  for (int64_t first = 0; first < taps.numel(); first += pairs) {
    for (int64_t i = 0; i < pairs; i += lanes<T>) {
      const Vector<T> size = hn::Abs(load_up_to(taps.data<T>() + first + i, pairs - i));
      const Vector<T> noise = load_up_to(sizes.data<T>() + i, pairs - i) * rounding;
      if (!hn::AllTrue(Tag<T>(), hn::IsFinite(noise))) return false;
      const auto is_noise = hn::And(size > hn::Zero(Tag<T>()), size <= noise);
      if (hn::AllFalse(Tag<T>(), is_noise)) continue;
      std::array<T, lanes<T>> marks;
      store(hn::IfThenElseZero(is_noise, size), marks.data());
      for (int64_t lane = 0; lane < lanes<T>; ++lane) {
        if (marks[lane] != 0) noisy.push_back(first + i + lane);
      }
    }
  }
  if (std::ssize(noisy) > taps.numel() / 256) return false;
  for (const int64_t element : noisy)
    taps.data<T>()[element] = correlate_one<T>(x, y, padding, element);
  return true;
}

template <class T>
std::optional<Array> correlate_squares(const Array& x, const Array& y, Padding padding) {
  const int64_t in = x.size(3);
  const int64_t out = y.size(3);
  const Squares squares(y);
  // Each part has sums of its own, which together take no more memory than the images.
  const int64_t most_parts = std::max<int64_t>(16, squares.count / (256 * block_squares));
  const int64_t least_squares = std::max(4 * std::max(in, out), grain_for(in * out / 2));
  const int64_t wanted = std::clamp<int64_t>(squares.count / least_squares, 1, most_parts);
  const int64_t part_squares = divide_up(squares.count, wanted);
  const Array sums({divide_up(squares.count, part_squares), plane_count * in * out}, x.dtype());

  parallel_for(squares.count, part_squares, [&](int64_t begin, int64_t end) {
    const Planes<T> inputs(x, squares, padding);
    const Planes<T> outputs(y, squares);
    const Matrix<T> totals{Matrix<T>::of(sums).at(begin / part_squares), out};
    const int64_t step = divide_up(end - begin, divide_up(end - begin, block_squares));
    for (int64_t first = begin; first < end; first += step) {
      const int64_t count = std::min(step, end - first);
      inputs.template exchange<SpreadInputs>(first, count);
      outputs.template exchange<SpreadOutputs>(first, count);
      for (int64_t plane = 0; plane < plane_count; ++plane) {
        vectors().multiply_in_registers(Product<T>{.rows = in,
                                                   .columns = out,
                                                   .depth = count,
                                                   .out = totals.from(plane * in),
                                                   .a = inputs[plane].transposed(),
                                                   .b = outputs[plane],
                                                   .adds = first > begin});
      }
    }
  });
  const Array total = reshape(reduce(Reducer::sum, sums, {sums.size(1)}), {plane_count, in * out});
  const Array taps = matmul(weight_transform<T>().transpose(0, 1), total);
  if (!mend_noise<T>(taps, total, x, y, padding)) return std::nullopt;
  return reshape(taps, {3, 3, in, out});
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
