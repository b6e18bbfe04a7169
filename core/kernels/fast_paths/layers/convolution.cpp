#include <spool/core/kernels/launch.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

using Form = Convolution::Form;

// Some images with a margin of zeros, and the windows that the kernel sees in them. Written out,
// those make each form of a convolution one matrix product for each group.
class ImageWindows {
 public:
  /// For images like `x`, all zeros at first.
  ImageWindows(const Array& x, const ConvGeometry& geometry)
      : geometry_(geometry),
        padded_(full({x.size(0), reach(geometry.rows), reach(geometry.columns), x.size(1)}, 0,
                     x.dtype(), x.device())) {}

  /// The images without their margin, as [batch, channels, rows, columns].
  Array images() const {
    const auto& [rows, columns, groups] = geometry_;
    return padded_.slice(1, rows.padding, rows.input)
        .slice(2, columns.padding, columns.input)
        .permute({0, 3, 1, 2});
  }

  /// [groups, batch, window rows, window columns, tap rows, tap columns, channels]
  Array windows() const {
    const auto& [rows, columns, groups] = geometry_;
    const int64_t channels = padded_.size(3) / groups;
    // A step that is never taken may be large enough to overflow.
    const auto step = [&](int64_t count, int64_t pixels, int axis) {
      return count > 1 ? pixels * padded_.stride(axis) : 0;
    };
    return padded_.view(
        {groups, padded_.size(0), rows.output, columns.output, rows.kernel, columns.kernel,
         channels},
        {channels, padded_.stride(0), step(rows.output, rows.stride, 1),
         step(columns.output, columns.stride, 2), step(rows.kernel, rows.dilation, 1),
         step(columns.kernel, columns.dilation, 2), 1});
  }

 private:
  static int64_t reach(const ConvAxis& axis) {
    return std::max(axis.padding + axis.input,
                    (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1);
  }

  ConvGeometry geometry_;
  Array padded_;
};

// [groups, a, b, c, ...] as [groups, a * b * c, the rest].
Array as_group_matrices(const Array& x) {
  return reshape(
      x, {x.size(0), x.shape().between(1, 4).numel(), x.shape().between(4, x.rank()).numel()});
}

// [a, b, c, channels] as [groups, a, b, c, channels of a group].
Array by_group(const Array& x, int64_t groups) {
  const int64_t share = x.size(3) / groups;
  return x.view({groups, x.size(0), x.size(1), x.size(2), share},
                {share * x.stride(3), x.stride(0), x.stride(1), x.stride(2), x.stride(3)});
}

// x, w and y for some of the batch.
void convolve_by_products(const Convolution& instruction, const Array& x, const Array& w,
                          const Array& y) {
  const int64_t groups = instruction.geometry.groups;
  const ImageWindows padded(x, instruction.geometry);
  const Array windows = padded.windows();
  const Array weights = by_group(w.permute({2, 3, 1, 0}), groups);
  const Array pixels = by_group(y.permute({0, 2, 3, 1}), groups);

  if (instruction.form == Form::transposed) {
    const Array shares =
        reshape(matmul(as_group_matrices(pixels), as_group_matrices(weights).transpose(1, 2)),
                windows.shape());
    // The windows overlap, but no two have the same tap on one pixel.
    for (int64_t row = 0; row < windows.size(4); ++row) {
      for (int64_t column = 0; column < windows.size(5); ++column) {
        const auto tap = [&](const Array& all) { return all.select(4, row).select(4, column); };
        update(tap(windows), Formula::add, tap(shares));
      }
    }
    return copy(x, padded.images());
  }
  copy(padded.images(), x);
  const Array unfolded = as_group_matrices(pack(windows));
  if (instruction.form == Form::plain) {
    if (groups == 1)
      return matmul_into(as_group_matrices(pixels), unfolded, as_group_matrices(weights), nullptr);
    return copy(pixels, reshape(matmul(unfolded, as_group_matrices(weights)), pixels.shape()));
  }
  const Array sums = matmul(unfolded.transpose(1, 2), as_group_matrices(pixels));
  update(weights, Formula::add, reshape(sums, weights.shape()));
}

Array make_images(Form form, const Array& from, const Array& w, const Array* bias,
                  const Shape& shape, const ConvGeometry& geometry) {
  Array images(shape, from.dtype(), {0, 2, 3, 1}, from.device());
  if (images.numel() == 0) return images;
  const std::optional<Array> dense = bias ? std::optional(contiguous(*bias)) : std::nullopt;
  launch(Convolution{form, geometry}, Operands({&from, &w, dense ? &*dense : nullptr}).present(),
         {&images});
  return images;
}

}  // namespace

void decompose(const Convolution& instruction, Operands inputs, Operands outputs) {
  const Form form = instruction.form;
  const Array& out = *outputs[0];
  const Array& x = form == Form::transposed ? out : *inputs[0];
  const Array& w = form == Form::correlation ? out : *inputs[1];
  const Array& y = form == Form::plain ? out : *inputs[form == Form::transposed ? 0 : 1];
  if (form == Form::correlation) fill(w, 0);

  // The windows of a large batch are written out a part at a time.
  constexpr int64_t most_elements = int64_t{1} << 26;
  const int64_t for_one_image =
      Shape{x.size(1), w.size(2), w.size(3), y.size(2), y.size(3)}.numel();
  const int64_t part = std::max<int64_t>(most_elements / std::max<int64_t>(for_one_image, 1), 1);
  for (int64_t first = 0; first < x.size(0); first += part) {
    const int64_t count = std::min(part, x.size(0) - first);
    convolve_by_products(instruction, x.slice(0, first, count), w, y.slice(0, first, count));
  }
  if (const Array* bias = inputs.optional(2))
    update(out.permute({0, 2, 3, 1}), Formula::add, *bias);
}

Array convolve(const Array& x, const Array& w, const Array* bias, const ConvGeometry& geometry) {
  const Shape shape = {x.size(0), w.size(0), geometry.rows.output, geometry.columns.output};
  return make_images(Form::plain, x, w, bias, shape, geometry);
}

Array convolve_transposed(const Array& y, const Array& w, const Array* bias,
                          const ConvGeometry& geometry) {
  const auto& [rows, columns, groups] = geometry;
  const Shape shape = {y.size(0), w.size(1) * groups, rows.input, columns.input};
  return make_images(Form::transposed, y, w, bias, shape, geometry);
}

Array correlate(const Array& x, const Array& y, const ConvGeometry& geometry) {
  const auto& [rows, columns, groups] = geometry;
  Array w({y.size(1), x.size(1) / groups, rows.kernel, columns.kernel}, x.dtype(), x.device());
  launch(Convolution{Form::correlation, geometry}, {&x, &y}, {&w});
  return w;
}

}  // namespace spool::detail::kernels
