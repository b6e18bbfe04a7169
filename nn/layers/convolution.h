#pragma once

#include <spool/nn/module.h>
#include <spool/ops/layers/convolution.h>
#include <spool/ops/layers/volumes.h>

namespace spool::nn {

// The weights and the biases start uniform within 1 / sqrt(the elements in one weight[i]). Each
// layer takes its op's options, or a list of them that may end in `.bias = false`.

/// What the five layers share.
class Convolution : public Layer {
 public:
  /// [out, in / groups, kernel...]; a transposed layer's is [in, out / groups, ...]
  Tensor weight;
  Tensor bias;  ///< [out], or undefined

 protected:
  Convolution(std::string_view name, int64_t in, int64_t out, const Shape& kernel,
              const ConvTranspose2dOptions& options, bool has_bias, bool is_transposed);

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}, {"bias", &bias}}; }
};

struct Conv1dLayerOptions {
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
  bool bias = true;
};

/// [batch, in, length] to [batch, out, length'].
class Conv1d : public Convolution {
 public:
  Conv1d(int64_t in, int64_t out, int64_t kernel, Conv1dLayerOptions options = {});
  Conv1d(int64_t in, int64_t out, int64_t kernel, const std::same_as<Conv1dOptions> auto& options)
      : Conv1d(in, out, kernel,
               {options.stride, options.padding, options.dilation, options.groups}) {}

  Tensor forward(const Tensor& x) override {
    require_not_moved();
    return conv1d(x, value_of(weight), value_of(bias), options_);
  }

 private:
  Conv1dOptions options_;
};

struct Conv2dLayerOptions {
  Pair stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// [batch, in, height, width] to [batch, out, height', width'].
class Conv2d : public Convolution {
 public:
  Conv2d(int64_t in, int64_t out, Pair kernel, Conv2dLayerOptions options = {});
  Conv2d(int64_t in, int64_t out, Pair kernel, const std::same_as<Conv2dOptions> auto& options)
      : Conv2d(in, out, kernel,
               {options.stride, options.padding, options.dilation, options.groups}) {}

  Tensor forward(const Tensor& x) override;

 private:
  Conv2dOptions options_;
};

struct Conv3dLayerOptions {
  Triple stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// [batch, in, depth, height, width] to [batch, out, depth', height', width'].
class Conv3d : public Convolution {
 public:
  Conv3d(int64_t in, int64_t out, Triple kernel, Conv3dLayerOptions options = {});
  Conv3d(int64_t in, int64_t out, Triple kernel, const std::same_as<Conv3dOptions> auto& options)
      : Conv3d(in, out, kernel,
               {options.stride, options.padding, options.dilation, options.groups}) {}

  Tensor forward(const Tensor& x) override {
    require_not_moved();
    return conv3d(x, value_of(weight), value_of(bias), options_);
  }

 private:
  Conv3dOptions options_;
};

struct ConvTranspose1dLayerOptions {
  int64_t stride = 1, padding = 0, output_padding = 0, dilation = 1, groups = 1;
  bool bias = true;
};

/// [batch, in, length] to [batch, out, length'], which a stride makes longer.
class ConvTranspose1d : public Convolution {
 public:
  ConvTranspose1d(int64_t in, int64_t out, int64_t kernel,
                  ConvTranspose1dLayerOptions options = {});
  ConvTranspose1d(int64_t in, int64_t out, int64_t kernel,
                  const std::same_as<ConvTranspose1dOptions> auto& options)
      : ConvTranspose1d(in, out, kernel,
                        {options.stride, options.padding, options.output_padding, options.dilation,
                         options.groups}) {}

  Tensor forward(const Tensor& x) override {
    require_not_moved();
    return conv_transpose1d(x, value_of(weight), value_of(bias), options_);
  }

 private:
  ConvTranspose1dOptions options_;
};

struct ConvTranspose2dLayerOptions {
  Pair stride = 1, padding = 0, output_padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// [batch, in, height, width] to [batch, out, height', width'], which a stride makes larger.
class ConvTranspose2d : public Convolution {
 public:
  ConvTranspose2d(int64_t in, int64_t out, Pair kernel, ConvTranspose2dLayerOptions options = {});
  ConvTranspose2d(int64_t in, int64_t out, Pair kernel,
                  const std::same_as<ConvTranspose2dOptions> auto& options)
      : ConvTranspose2d(in, out, kernel,
                        {options.stride, options.padding, options.output_padding, options.dilation,
                         options.groups}) {}

  Tensor forward(const Tensor& x) override {
    require_not_moved();
    return conv_transpose2d(x, value_of(weight), value_of(bias), options_);
  }

 private:
  ConvTranspose2dOptions options_;
};

}  // namespace spool::nn
