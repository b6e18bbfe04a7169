#pragma once

#include <spool/nn/module.h>

namespace spool::nn {

struct LinearOptions {
  bool bias = true;
};

/// [..., in] to [..., out]. Both parameters start uniform within 1 / sqrt(in).
struct Linear : Layer {
  Linear(int64_t in, int64_t out, LinearOptions options = {});
  Tensor forward(const Tensor& x) override;

  Tensor weight;  ///< [out, in]
  Tensor bias;    ///< [out], or undefined
};

}  // namespace spool::nn
