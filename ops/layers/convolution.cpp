#include <spool/core/kernels/fast_paths/layers/convolution.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/layers/convolution.h>

#include <algorithm>

namespace spool {
namespace {

using kernels::ConvAxis;
using kernels::ConvGeometry;

// y = x * w is linear in each of x and w, and so are its two gradients. The three forms are each
// other's backward, which gives derivatives of every order.
class ConvolutionForm : public BroadcastOperator {
 public:
  explicit ConvolutionForm(const ConvGeometry& geometry) : geometry_(geometry) {}

 protected:
  /// Saves each factor for the other's gradient, and returns the bias if there is one.
  const Array* prepare(const Inputs& in) {
    save(needs_grad(1) ? in[0] : Tensor());
    save(needs_grad(0) ? in[1] : Tensor());
    has_bias_ = in.size() == 3;
    return has_bias_ ? &in[2].array() : nullptr;
  }

  template <class Form>
  Tensor gradient(size_t input, const Tensor& a, const Tensor& b) const {
    return needs_grad(input) ? perform<Form>({a, b}, geometry_) : Tensor();
  }

  Gradients with_bias(Gradients grads, const Tensor& grad) const {
    if (has_bias_) grads.push_back(unbroadcast(2, [&] { return permute(grad, {0, 2, 3, 1}); }));
    return grads;
  }

  ConvGeometry geometry_;

 private:
  bool has_bias_ = false;
};

// y from (x, w), or from (x, w, bias).
struct Convolution final : ConvolutionForm {
  using ConvolutionForm::ConvolutionForm;
  std::string_view name() const override { return "Convolution"; }

  Tensor forward(Inputs in) override {
    const Array* bias = prepare(in);
    return Tensor(kernels::convolve(in[0].array(), in[1].array(), bias, geometry_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override;
};

// x from (y, w), or from (y, w, bias).
struct TransposedConvolution final : ConvolutionForm {
  using ConvolutionForm::ConvolutionForm;
  std::string_view name() const override { return "TransposedConvolution"; }

  Tensor forward(Inputs in) override {
    const Array* bias = prepare(in);
    return Tensor(kernels::convolve_transposed(in[0].array(), in[1].array(), bias, geometry_),
                  in[0].lod());
  }

  Gradients backward(const Tensor& grad) override;
};

// w from (x, y).
struct Correlation final : ConvolutionForm {
  using ConvolutionForm::ConvolutionForm;
  std::string_view name() const override { return "Correlation"; }

  Tensor forward(Inputs in) override {
    prepare(in);
    return Tensor(kernels::correlate(in[0].array(), in[1].array(), geometry_));
  }

  Gradients backward(const Tensor& grad) override {
    return {gradient<TransposedConvolution>(0, saved(1), grad),
            gradient<Convolution>(1, saved(0), grad)};
  }
};

Gradients Convolution::backward(const Tensor& grad) {
  return with_bias({gradient<TransposedConvolution>(0, grad, saved(1)),
                    gradient<Correlation>(1, saved(0), grad)},
                   grad);
}

Gradients TransposedConvolution::backward(const Tensor& grad) {
  return with_bias(
      {gradient<Convolution>(0, grad, saved(1)), gradient<Correlation>(1, grad, saved(0))}, grad);
}

// What tells the three public functions apart.
struct ConvKind {
  std::string_view op, input_layout, weight_layout;
  int image_axes;
  bool transposed;
};

constexpr ConvKind conv1d_kind{"conv1d", "[batch, in, length]", "[out, in / groups, kernel]", 1,
                               false};
constexpr ConvKind conv2d_kind{"conv2d", "[batch, in, height, width]",
                               "[out, in / groups, height, width]", 2, false};
constexpr ConvKind transposed1d_kind{"conv_transpose1d", "[batch, in, length]",
                                     "[in, out / groups, kernel]", 1, true};
constexpr ConvKind transposed_kind{"conv_transpose2d", "[batch, in, height, width]",
                                   "[in, out / groups, height, width]", 2, true};

void check_conv_ranks(const ConvKind& kind, const Shape& x, const Shape& weight) {
  const int rank = kind.image_axes + 2;
  if (weight.rank() != rank || (x.rank() != rank && x.rank() != rank - 1)) {
    throw ShapeError(
        "{}: the input {} and the weight {} must be {}, with or without the batch, and {}", kind.op,
        x, weight, kind.input_layout, kind.weight_layout);
  }
}

void check_conv_channels(const ConvKind& kind, const Shape& x, const Shape& weight,
                         const Tensor& bias, int64_t groups) {
  if (weight[0] % groups != 0) {
    throw ShapeError("{}: the weight {} is {}, and {} channels do not split into {} groups",
                     kind.op, weight, kind.weight_layout, weight[0], groups);
  }
  const int64_t in = x[-1 - kind.image_axes];
  const int64_t in_all_groups = Shape{weight[1], groups}.numel();
  const int64_t expected = kind.transposed ? weight[0] : in_all_groups;
  if (in != expected) {
    throw ShapeError("{}: the input {} has {} channels, but the weight {}{} takes {}: it is {}",
                     kind.op, x, in, weight, groups > 1 ? fmt::format(" in {} groups", groups) : "",
                     expected, kind.weight_layout);
  }
  const int64_t out = kind.transposed ? in_all_groups : weight[0];
  if (bias.defined() && bias.shape() != Shape{out}) {
    throw ShapeError("{}: the bias is {}, but the weight {} needs [{}]", kind.op, bias.shape(),
                     weight, out);
  }
}

// Fills in the sizes on both sides of `axis`, of which x's axis `index` is one.
ConvAxis measure_conv_axis(const ConvKind& kind, const Shape& x, int index, ConvAxis axis,
                           int64_t output_padding) {
  const int64_t size = x[index];
  const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  if (size > (int64_t{1} << 61) / (kind.transposed ? axis.stride : 1)) {
    throw ShapeError("{}: axis {} of {} is too long for a stride of {}", kind.op, index, x,
                     axis.stride);
  }
  if (kind.transposed) {
    axis.output = size;
    axis.input = (size - 1) * axis.stride + span + output_padding - 2 * axis.padding;
    if (size == 0 || axis.input < 1) {
      throw ShapeError(
          "{}: nothing is left of axis {} of {} with a kernel that spans {} and a "
          "padding of {}",
          kind.op, index, x, span, axis.padding);
    }
    return axis;
  }
  if (span > size + 2 * axis.padding) {
    throw ShapeError(
        "{}: the kernel is larger than the input {}: it spans {} on axis {}, which has size {} and "
        "a padding of {}.\nUse a smaller kernel or dilation, or more padding.",
        kind.op, x, span, index, size, axis.padding);
  }
  axis.input = size;
  axis.output = (size + 2 * axis.padding - span) / axis.stride + 1;
  return axis;
}

Tensor record_convolution(const ConvKind& kind, const Tensor& x, const Tensor& weight,
                          const Tensor& bias, const ConvTranspose2dOptions& options) {
  const auto& [stride, padding, extra, dilation, groups] = options;
  Inputs in =
      detail::promote_all(kind.op, bias.defined() ? Inputs{x, weight, bias} : Inputs{x, weight});
  detail::require_floating(kind.op, in[1]);
  check_conv_ranks(kind, x.shape(), weight.shape());
  const bool is_line = kind.image_axes == 1;
  const Pair kernel(weight.size(2), weight.size(-1));
  detail::check_convolution(kind.op, kernel, options);
  check_conv_channels(kind, x.shape(), weight.shape(), bias, groups);

  const ConvAxis rows{0, 0, kernel.height, stride.height, padding.height, dilation.height};
  const ConvAxis columns{0, 0, kernel.width, stride.width, padding.width, dilation.width};
  const ConvGeometry geometry{
      is_line ? ConvAxis() : measure_conv_axis(kind, x.shape(), -2, rows, extra.height),
      measure_conv_axis(kind, x.shape(), -1, columns, extra.width), groups};

  // The Operators take a batch of images, and a line is an image of one row.
  const bool is_single = x.rank() < weight.rank();
  const Axes missing = is_single ? (is_line ? Axes{0, 2} : Axes{0})
                       : is_line ? Axes{2}
                                 : Axes::all(0);
  if (is_line) in[1] = expand_dims(in[1], 2);
  if (missing.size() > 0) in[0] = expand_dims(in[0], missing);
  const Tensor y = kind.transposed ? perform<TransposedConvolution>(in, geometry)
                                   : perform<Convolution>(in, geometry);
  return missing.size() == 0 ? y : squeeze(y, missing);
}

}  // namespace

void detail::check_convolution(std::string_view op, Pair kernel,
                               const ConvTranspose2dOptions& options) {
  const auto& [stride, padding, extra, dilation, groups] = options;
  check_setting(op, "kernel size", kernel, 1);
  check_setting(op, "stride", stride, 1);
  check_setting(op, "padding", padding, 0);
  check_setting(op, "output_padding", extra, 0);
  check_setting(op, "dilation", dilation, 1);
  check_setting(op, "count of groups", groups, 1);
  if (extra.height >= std::max(stride.height, dilation.height) ||
      extra.width >= std::max(stride.width, dilation.width)) {
    throw ValueError(
        "{}: the output_padding is {}; it must be less than the stride, {}, or the dilation, {}",
        op, extra, stride, dilation);
  }
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, Conv1dOptions options) {
  return record_convolution(conv1d_kind, x, weight, bias,
                            {options.stride, options.padding, 0, options.dilation, options.groups});
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, Conv2dOptions options) {
  return record_convolution(conv2d_kind, x, weight, bias,
                            {options.stride, options.padding, 0, options.dilation, options.groups});
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        ConvTranspose2dOptions options) {
  return record_convolution(transposed_kind, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        ConvTranspose1dOptions options) {
  const auto [stride, padding, extra, dilation, groups] = options;
  return record_convolution(transposed1d_kind, x, weight, bias,
                            {stride, padding, extra, dilation, groups});
}

detail::Entries detail::convolution_ops() {
  const auto plain = [](const Inputs& in) {
    return conv2d(in[0], in[1], in[2], {.stride = {2, 1}, .padding = 1});
  };
  const auto depthwise = [](const Tensor& x, const Tensor& w) {
    return conv1d(x, w, {}, {.dilation = 2, .groups = 3});
  };
  const auto transposed = [](const Inputs& in) {
    return conv_transpose2d(in[0], in[1], in[2],
                            {.stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2});
  };
  // Only a backward pass records a Correlation.
  const auto weight_gradient = [](const Tensor& x, const Tensor& g) {
    const EnableGrad recording;
    const Tensor w = zeros({2, 2, 2, 2}, x.dtype()).set_requires_grad();
    return grad(conv2d(x, w), {w}, {.seed = g, .create_graph = true})[0];
  };
  return {
      {"Convolution",
       "dx = conv_transpose(g, w), dw = correlate(x, g), db = sum_to(g, b)",
       {{plain, {{2, 2, 4, 3}, {3, 2, 3, 2}, {3}}},
        {depthwise, {{3, 6}, {3, 1, 2}}},
        {plain, {{0, 2, 4, 3}, {3, 2, 3, 2}, {3}}}}},
      {"Correlation",
       "dx = conv_transpose(y, g), dy = conv(x, g)",
       {{weight_gradient, {{2, 2, 3, 4}, {2, 2, 2, 3}}},
        {weight_gradient, {{0, 2, 3, 4}, {0, 2, 2, 3}}}}},
      {"TransposedConvolution",
       "dx = conv(g, w), dw = correlate(g, x), db = sum_to(g, b)",
       {{transposed, {{2, 4, 2, 3}, {4, 1, 3, 2}, {2}}},
        {transposed, {{0, 4, 2, 3}, {4, 1, 3, 2}, {2}}}}},
  };
}

}  // namespace spool
