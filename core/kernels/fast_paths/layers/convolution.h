#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// Along one axis, tap k of output i reads the input at i * stride + k * dilation - padding.
/// Whatever lies outside the input is zero.
struct ConvAxis {
  using OnlyWords = void;
  int64_t input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;
};

struct ConvGeometry {
  using OnlyWords = void;
  ConvAxis rows, columns;
  int64_t groups = 1;
};

/// A convolution ties three arrays together, and each form makes one from the other two:
///
///     x: [batch, in, input rows, input columns]
///     w: [out, in / groups, kernel rows, kernel columns]
///     y: [batch, out, output rows, output columns]
///
/// The inputs have any strides. Images that are made lie channels-last, and a weight row-major. A
/// bias is dense, with one element for each channel of the result.
struct Convolution {
  enum class Form : uint8_t {
    plain,        ///< x, w, [bias] -> y
    transposed,   ///< y, w, [bias] -> x
    correlation,  ///< x, y -> w
  };
  Form form;
  ConvGeometry geometry;
};
void decompose(const Convolution& instruction, Operands inputs, Operands outputs);

/// A bias may be null.
Array convolve(const Array& x, const Array& w, const Array* bias, const ConvGeometry& geometry);
Array convolve_transposed(const Array& y, const Array& w, const Array* bias,
                          const ConvGeometry& geometry);
Array correlate(const Array& x, const Array& y, const ConvGeometry& geometry);

}  // namespace spool::detail::kernels
