#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/layers/resampling.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

// The pixels that go into each new pixel along an axis, and their weights: [taps, new pixels].
struct Taps {
  std::vector<int64_t> pixels;
  std::vector<double> weights;
};

double filter_weight(double distance, const InterpolateOptions& options) {
  const double d = std::abs(distance);
  if (options.mode == Interpolation::bilinear) return std::max(1 - d, 0.0);
  const double a = options.antialias ? -0.5 : -0.75;  // of Keys' cubic
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Past the border, a plain filter meets the border's pixel again, and an antialiased one nothing.
Taps filter_taps(int64_t from, int64_t to, const InterpolateOptions& options) {
  const int64_t inset = options.align_corners ? 1 : 0;
  const double scale =
      to == inset ? 0 : static_cast<double>(from - inset) / static_cast<double>(to - inset);
  const double stretch = options.antialias ? std::max(scale, 1.0) : 1;
  const double radius = (options.mode == Interpolation::bilinear ? 1 : 2) * stretch;
  const double half = options.align_corners && !options.antialias ? 0 : 0.5;

  const int64_t count = static_cast<int64_t>(std::ceil(2 * radius)) * to;
  Taps taps = {std::vector<int64_t>(count), std::vector<double>(count)};
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + half) * scale - half;
    auto pixel = static_cast<int64_t>(std::floor(centre - radius));
    double total = 0;
    for (int64_t tap = i; tap < count; tap += to) {
      taps.pixels[tap] = std::clamp<int64_t>(++pixel, 0, from - 1);
      if (options.antialias && taps.pixels[tap] != pixel) continue;
      total += taps.weights[tap] =
          filter_weight((static_cast<double>(pixel) - centre) / stretch, options);
    }
    for (int64_t tap = i; tap < count; tap += to) taps.weights[tap] /= total;
  }
  return taps;
}

// In float32, which settles the pixels that lie on an edge as PyTorch does.
std::vector<int64_t> nearest_pixels(int64_t from, int64_t to) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  std::vector<int64_t> pixels(to);
  for (int64_t i = 0; i < to; ++i)
    pixels[i] = std::min(static_cast<int64_t>(static_cast<float>(i) * scale), from - 1);
  return pixels;
}

Tensor resized_axis(const Tensor& x, int axis, int64_t size, const InterpolateOptions& options) {
  const auto beside_x = [&](const auto& list, DType dtype) {
    const UseDevice host((Device()));
    return to(cast(from_vector(list), dtype), x.device());
  };
  if (options.mode == Interpolation::nearest)
    return index_select(x, axis, beside_x(nearest_pixels(x.size(axis), size), DType::i64));
  const Taps taps = filter_taps(x.size(axis), size, options);
  const Tensor pixels = index_select(x, axis, beside_x(taps.pixels, DType::i64));
  const Tensor weights = align_axis(beside_x(taps.weights, x.dtype()), pixels, axis);
  return sum(unflatten(detail::weigh(pixels, weights), axis, {pixels.size(axis) / size, size}),
             axis);
}

void require_images(std::string_view op, const Tensor& images) {
  if (images.rank() != 4 || images.size(2) == 0 || images.size(3) == 0) {
    throw ShapeError("{}: the images are {}, not [batch, channels, height, width] with pixels", op,
                     images.shape());
  }
}

}  // namespace

Tensor interpolate(const Tensor& images, Pair size, InterpolateOptions options) {
  if (detail::has_16_bits(images)) {
    return detail::in_float32(images,
                              [&](const Tensor& wide) { return interpolate(wide, size, options); });
  }
  require_images("interpolate", images);
  detail::check_setting("interpolate", "size", size, 1);
  const bool is_nearest = options.mode == Interpolation::nearest;
  if (is_nearest && (options.align_corners || options.antialias))
    throw ValueError("interpolate: align_corners and antialias need a bilinear or bicubic mode");

  if (!options.antialias && transcribing()) {
    return transcribe("interpolate", {images},
                      {size.height, size.width, options.mode, options.align_corners},
                      [&] { return interpolate(images, size, options); });
  }
  // It works in the images' own memory order, and across the rows where there are fewer of them.
  const bool channels_last = images.array().stride(1) == 1 && images.size(1) > 1;
  Tensor x = is_nearest ? images : detail::to_floating(images);
  if (channels_last) x = permute(x, {0, 2, 3, 1});
  const int down = channels_last ? 1 : 2;
  const bool grows = size.height > images.size(2);
  if (grows) x = resized_axis(x, down + 1, size.width, options);
  x = resized_axis(x, down, size.height, options);
  if (!grows) x = resized_axis(x, down + 1, size.width, options);
  return channels_last ? permute(x, {0, 3, 1, 2}) : x;
}

Tensor grid_sample(const Tensor& images, const Tensor& grid) {
  const Inputs in = detail::promote_all("grid_sample", {images, grid});
  require_images("grid_sample", images);
  detail::require_floating("grid_sample", grid);
  if (grid.rank() != 4 || grid.size(0) != images.size(0) || grid.size(3) != 2) {
    throw ShapeError("grid_sample: the grid is {}, but the images {} need [{}, rows, columns, 2]",
                     grid.shape(), images.shape(), images.size(0));
  }
  if (detail::has_16_bits(in[0]))
    return detail::in_float32(in[0], [&](const Tensor& wide) { return grid_sample(wide, grid); });
  const UseDevice here(in[0].device());
  const Lod lod = detail::paired_lod("grid_sample", images.lod(), grid.lod());

  // In a frame of zeros, every point has four neighbours.
  const Tensor framed = pad(pad(permute(in[0], {0, 2, 3, 1}), 1, 1, 2), 2, 1, 2);
  const auto [height, width] = Pair(framed.size(1), framed.size(2));
  const auto in_frame = [](const Tensor& point, int64_t size) {
    return clamp(point * (static_cast<double>(size) / 2) + static_cast<double>(size + 1) / 2, 0,
                 size + 1);
  };
  const std::vector<Tensor> point = split(with_lod(in[1], {}), 1, 3);
  const Tensor x = in_frame(point[0], images.size(3));
  const Tensor y = in_frame(point[1], images.size(2));
  const Tensor left = cast(x, DType::i64);
  const Tensor top = cast(y, DType::i64);
  const Tensor first = (align_axis(arange(images.size(0)), top, 0) * height + top) * width + left;
  const Tensor rows = flatten(stack({first, first + 1, first + width, first + width + 1}));
  const Shape shape = grid.shape().with_size(3, images.size(1)).with_axis(0, 4);
  const Tensor near = reshape(index_select(flatten(framed, 0, 2), 0, rows), shape);

  const auto shares = [](const Tensor& part) { return stack({1 - part, part}); };
  const Tensor weights =
      flatten(expand_dims(shares(y - top), 1) * expand_dims(shares(x - left), 0), 0, 1);
  const Tensor read = sum(near * weights, 0);
  return with_lod(permute(read, {0, 3, 1, 2}), lod);
}

Tensor pixel_shuffle(const Tensor& images, int64_t factor) {
  detail::check_setting("pixel_shuffle", "factor", factor, 1);
  if (images.rank() < 3 || images.size(-3) % (factor * factor) != 0) {
    throw ShapeError("pixel_shuffle: the images are {}, not [..., channels * {}, height, width]",
                     images.shape(), factor * factor);
  }
  const Shape& given = images.shape();
  const int64_t planes = given.between(0, given.rank() - 2).numel() / (factor * factor);
  const Tensor blocks =
      permute(reshape(images, {planes, factor, factor, given[-2], given[-1]}), {0, 3, 1, 4, 2});
  const Shape shape = given.with_size(-3, given[-3] / (factor * factor))
                          .with_size(-2, given[-2] * factor)
                          .with_size(-1, given[-1] * factor);
  const Tensor shuffled =
      reshape(blocks.is_contiguous() ? clone(blocks) : contiguous(blocks), shape);
  return with_lod(shuffled, detail::lod_if(given.rank() > 3, images));
}

}  // namespace spool
