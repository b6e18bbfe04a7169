#pragma once

#include <spool/autograd/tensor.h>
#include <spool/ops/layers/pair.h>

namespace spool {

// Images are [batch, channels, height, width].

enum class Interpolation : uint8_t { nearest, bilinear, bicubic };

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  ///< lines up the corner pixels' centres, in place of their edges
  bool antialias = false;      ///< averages all the pixels that shrink into one, as Pillow does
};

/// The images at another height and width. `nearest` keeps any dtype, and refuses the two flags.
/// The other modes give float32 for integers.
Tensor interpolate(const Tensor& images, Pair size, InterpolateOptions options = {});

/// Reads each image bilinearly at the points of a grid [batch, rows, columns, 2], and gives
/// [batch, channels, rows, columns]. A point is (x, y), from -1 to 1 between the image's outer
/// edges, and beyond them lie zeros. Gradients reach both.
Tensor grid_sample(const Tensor& images, const Tensor& grid);

/// [..., channels * factor^2, height, width] to [..., channels, height * factor, width * factor].
Tensor pixel_shuffle(const Tensor& images, int64_t factor);

}  // namespace spool
