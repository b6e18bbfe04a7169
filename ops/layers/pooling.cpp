#include <spool/core/kernels/fast_paths/layers/pooling.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/layers/pooling.h>
#include <spool/ops/shapes/indexing.h>

#include <limits>

namespace spool {
namespace {

using kernels::PoolAxis;
using kernels::PoolGeometry;

// The Operators below take [batch, channels, height, width].
class ImagePooling : public Operator {
 public:
  explicit ImagePooling(const PoolGeometry& geometry, bool ceil_mode = false)
      : geometry_(geometry), ceil_mode_(ceil_mode) {}

 protected:
  PoolGeometry geometry_;
  bool ceil_mode_;
};

struct MaxPool final : ImagePooling {
  using ImagePooling::ImagePooling;
  std::string_view name() const override { return "MaxPool"; }

  Tensor forward(Inputs in) override {
    auto [values, winners] = kernels::max_pool(in[0].array(), geometry_);
    save_constant(Tensor(std::move(winners)));
    return Tensor(std::move(values), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor winners = saved(0);
    if (!is_grad_enabled()) {
      return {Tensor(kernels::max_unpool(grad.array(), winners.array(), geometry_))};
    }
    const Tensor blank = flatten(zeros(input_shape(0), grad.dtype()), 2);
    return {reshape(scatter_add(blank, 2, flatten(winners, 2), flatten(grad, 2)), input_shape(0))};
  }
};

struct AvgPool final : ImagePooling {
  using ImagePooling::ImagePooling;
  std::string_view name() const override { return "AvgPool"; }

  Tensor forward(Inputs in) override {
    return Tensor(kernels::average_pool(in[0].array(), geometry_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override;
};

// The transpose of AvgPool.
struct AvgUnpool final : ImagePooling {
  using ImagePooling::ImagePooling;
  std::string_view name() const override { return "AvgUnpool"; }

  Tensor forward(Inputs in) override {
    return Tensor(kernels::average_unpool(in[0].array(), geometry_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override { return {perform<AvgPool>({grad}, geometry_)}; }
};

Gradients AvgPool::backward(const Tensor& grad) { return {perform<AvgUnpool>({grad}, geometry_)}; }

// A checked input of one or two image axes.
class PoolInput {
 public:
  PoolInput(std::string_view op, const Tensor& x, int image_axes)
      : op_(op), x_(x), is_line_(image_axes == 1) {
    detail::require_floating(op, x);
    if (x.rank() != image_axes + 1 && x.rank() != image_axes + 2) {
      throw ShapeError("{}: the input {} must be [batch, channels, {}], with or without the batch",
                       op, x.shape(), is_line_ ? "length" : "height, width");
    }
    // A float32's winner is an int32.
    constexpr int64_t most = std::numeric_limits<int32_t>::max();
    const int64_t pixels = x.shape().between(x.rank() - image_axes, x.rank()).numel();
    if (pixels < 1 || pixels > most) {
      throw ShapeError("{}: the input {} has {} elements in a channel; it must have 1 .. {}", op,
                       x.shape(), pixels, most);
    }
    if (x.rank() == image_axes + 1) missing_.push_back(1);
    if (is_line_) missing_.push_back(2);
  }

  template <class Op>
  Tensor slide(Pair kernel, const Pool2dOptions& options) const {
    const Pair stride = options.stride.value_or(kernel);
    const Pair padding = options.padding;
    detail::check_setting(op_, "kernel size", kernel, 1);
    detail::check_setting(op_, "stride", stride, 1);
    detail::check_setting(op_, "padding", padding, 0);
    if (padding.height > kernel.height / 2 || padding.width > kernel.width / 2) {
      throw ValueError("{}: the padding is {}; it must be at most half the kernel size, {}", op_,
                       padding, kernel);
    }
    return pool<Op>(
        is_line_ ? PoolAxis()
                 : sliding(-2, kernel.height, stride.height, padding.height, options.ceil_mode),
        sliding(-1, kernel.width, stride.width, padding.width, options.ceil_mode),
        options.ceil_mode);
  }

  Tensor adapt(Pair size) const {
    detail::check_setting(op_, "size", size, 1);
    if (size == 1) return average(true);
    return pool<AvgPool>(is_line_ ? PoolAxis() : PoolAxis{x_.size(-2), size.height},
                         {x_.size(-1), size.width});
  }

  Tensor average(bool keepdims) const {
    return mean(x_, is_line_ ? Axes(-1) : Axes{-2, -1}, keepdims);
  }

 private:
  PoolAxis sliding(int axis, int64_t kernel, int64_t stride, int64_t padding,
                   bool ceil_mode) const {
    const int64_t size = x_.size(axis);
    // The last start in the padded axis. A window that overhangs must still start inside the input.
    int64_t last = size + 2 * padding - kernel;
    if (ceil_mode) last = std::min(last + stride - 1, padding + size - 1);
    if (last < 0) {
      throw ShapeError(
          "{}: the kernel is larger than the input {}: it spans {} on axis {}, which has size {} "
          "and a padding of {}",
          op_, x_.shape(), kernel, axis, size, padding);
    }
    return {size, last / stride + 1, kernel, stride, padding};
  }

  template <class Op>
  Tensor pool(const PoolAxis& rows, const PoolAxis& columns, bool ceil_mode = false) const {
    const Tensor images = missing_.empty() ? x_ : expand_dims(x_, missing_);
    const bool channels_last = images.size(1) > 1 && images.array().stride(1) == 1;
    const Tensor y = perform<Op>({images}, PoolGeometry{rows, columns, !channels_last}, ceil_mode);
    return missing_.empty() ? y : squeeze(y, missing_);
  }

  std::string_view op_;
  Tensor x_;
  bool is_line_;
  std::vector<int> missing_;  // the axes that x lacks to be a batch of images
};

Pool2dOptions on_both_axes(const Pool1dOptions& options) {
  return {options.stride, options.padding, options.ceil_mode};
}

}  // namespace

Tensor max_pool1d(const Tensor& x, int64_t kernel, Pool1dOptions options) {
  return PoolInput("max_pool1d", x, 1).slide<MaxPool>(kernel, on_both_axes(options));
}

Tensor max_pool2d(const Tensor& x, Pair kernel, Pool2dOptions options) {
  return PoolInput("max_pool2d", x, 2).slide<MaxPool>(kernel, options);
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel, Pool1dOptions options) {
  return PoolInput("avg_pool1d", x, 1).slide<AvgPool>(kernel, on_both_axes(options));
}

Tensor avg_pool2d(const Tensor& x, Pair kernel, Pool2dOptions options) {
  return PoolInput("avg_pool2d", x, 2).slide<AvgPool>(kernel, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t size) {
  return PoolInput("adaptive_avg_pool1d", x, 1).adapt(size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Pair size) {
  return PoolInput("adaptive_avg_pool2d", x, 2).adapt(size);
}

Tensor global_avg_pool1d(const Tensor& x) {
  return PoolInput("global_avg_pool1d", x, 1).average(false);
}

Tensor global_avg_pool2d(const Tensor& x) {
  return PoolInput("global_avg_pool2d", x, 2).average(false);
}

detail::Entries detail::pooling_ops() {
  const auto largest = [](const Tensor& x) {
    return max_pool2d(x, 3, {.stride = 2, .padding = 1});
  };
  const auto largest_in_line = [](const Tensor& x) { return max_pool1d(x, 2); };
  const auto averaged = [](const Tensor& x) { return avg_pool2d(x, {2, 3}, {.padding = 1}); };
  const auto adapted = [](const Tensor& x) { return adaptive_avg_pool2d(x, {3, 2}); };
  // Only a backward pass records an AvgUnpool.
  const auto shared_out = [](const Tensor& g) {
    const EnableGrad recording;
    const Tensor x = zeros(g.shape(), g.dtype()).set_requires_grad();
    const Tensor y = avg_pool2d(x, 3, {.stride = 1, .padding = 1});
    return grad(y, {x}, {.seed = g, .create_graph = true})[0];
  };
  return {
      {"AvgPool",
       "dx = each g, shared out evenly over its window",
       {{averaged, {{2, 2, 4, 5}}}, {adapted, {{2, 4, 5}}}, {averaged, {{0, 2, 4, 5}}}}},
      {"AvgUnpool",
       "dx = avg_pool(g)",
       {{shared_out, {{2, 2, 3, 4}}}, {shared_out, {{0, 2, 3, 4}}}}},
      {"MaxPool",
       "dx = zeros, with each g added to the first largest element of its window",
       {{largest, {{2, 2, 4, 5}}}, {largest_in_line, {{3, 5}}}, {largest, {{0, 2, 4, 5}}}}},
  };
}

}  // namespace spool
