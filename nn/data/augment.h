#pragma once

#include <spool/autograd/tensor.h>
#include <spool/ops/layers/pair.h>

namespace spool::nn {

// These take one image, [height, width] or [channels, height, width], or a batch, [batch, channels,
// height, width], in which each image gets a draw of its own from the current generator.

/// Mirrors left and right with the probability p.
Tensor random_flip(const Tensor& images, double p = 0.5);

/// A window of this size, anywhere in the image with `padding` zeros around it.
Tensor random_crop(const Tensor& images, Pair size, Pair padding = 0);

}  // namespace spool::nn
