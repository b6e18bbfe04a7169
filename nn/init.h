#pragma once

#include <spool/autograd/tensor.h>

/// Each of these overwrites a tensor in place and off the tape, and returns it. Those that draw
/// random numbers take floating tensors only.
namespace spool::nn::init {

Tensor constant(Tensor tensor, Scalar value);
Tensor zeros(Tensor tensor);
Tensor ones(Tensor tensor);
/// The identity, for a matrix of any shape.
Tensor eye(Tensor matrix);
/// The weight [out, in / groups, kernel...] of a convolution that passes its channels through.
Tensor dirac(Tensor weight, int64_t groups = 1);

Tensor uniform(Tensor tensor, double low = 0, double high = 1);
Tensor normal(Tensor tensor, double mean = 0, double stddev = 1);
/// A normal distribution without its values outside low .. high.
Tensor trunc_normal(Tensor tensor, double mean = 0, double stddev = 1, double low = -2,
                    double high = 2);

/// Orthonormal rows, or columns if there are fewer of those, times `gain`. All the axes after the
/// first count as one.
Tensor orthogonal(Tensor weight, double gain = 1);
/// Normal, with the share `sparsity` of each column set to 0.
Tensor sparse(Tensor matrix, double sparsity, double stddev = 0.01);

// For a weight [out, in, kernel...], fan_in is in * kernel..., and fan_out is out * kernel...

enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// The factor on the weights that makes up for a nonlinearity. `slope` is leaky_relu's.
double calculate_gain(Nonlinearity nonlinearity, double slope = 0.01);

/// A standard deviation of gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform(Tensor weight, double gain = 1);
Tensor xavier_normal(Tensor weight, double gain = 1);

/// `in` keeps the variance of the forward pass, and `out` that of the backward pass.
enum class Fan : uint8_t { in, out };

struct KaimingOptions {
  double slope = 0;  ///< leaky_relu's
  Fan mode = Fan::in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// A standard deviation of gain / sqrt(fan).
Tensor kaiming_uniform(Tensor weight, KaimingOptions options = {});
Tensor kaiming_normal(Tensor weight, KaimingOptions options = {});

}  // namespace spool::nn::init
