#pragma once

#include <spool/autograd/tensor.h>

#include <optional>

namespace spool {

// Convolution and pooling of [batch, channels, depth, height, width], with or without the batch.
// They are as the 2-D ops, with three numbers.

/// A number for each axis of a volume: `3`, or `{1, 3, 3}`.
struct Triple {
  Triple(int64_t all) : depth(all), height(all), width(all) {}
  Triple(int64_t deep, int64_t down, int64_t across) : depth(deep), height(down), width(across) {}

  int64_t depth, height, width;
};

namespace detail {

/// A std::optional that also takes `{1, 3, 3}`.
struct OptionalTriple : std::optional<Triple> {
  using std::optional<Triple>::optional;
  OptionalTriple(int64_t deep, int64_t down, int64_t across)
      : std::optional<Triple>(Triple(deep, down, across)) {}
};

}  // namespace detail

struct Conv3dOptions {
  Triple stride = 1;
  Triple padding = 0;
  Triple dilation = 1;
  int64_t groups = 1;
};

/// The weight is [out, in / groups, depth, height, width]. It keeps a copy of x for each tap along
/// the depth.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Conv3dOptions options = {});

struct Pool3dOptions {
  detail::OptionalTriple stride = {};
  Triple padding = 0;
  bool ceil_mode = false;
};

Tensor max_pool3d(const Tensor& x, Triple kernel, Pool3dOptions options = {});
Tensor avg_pool3d(const Tensor& x, Triple kernel, Pool3dOptions options = {});

namespace detail {
/// Refuses settings that no input could work with.
void check_conv3d(std::string_view op, Triple kernel, const Conv3dOptions& options);
}  // namespace detail
}  // namespace spool
