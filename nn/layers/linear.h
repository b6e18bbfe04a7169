#pragma once

#include <spool/nn/module.h>

namespace spool::nn {

struct LinearOptions {
  bool bias = true;
  bool inputs_first = false;  ///< keeps the weight as [in, out], as GPT-2's files do
};

/// [..., in] to [..., out]. Both parameters start uniform within 1 / sqrt(in).
struct Linear : Layer {
  Linear(int64_t in, int64_t out, LinearOptions options = {});
  Tensor forward(const Tensor& x) override;
  bool has_inputs_first() const { return inputs_first_; }

  Tensor weight;  ///< [out, in]
  Tensor bias;    ///< [out], or undefined

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}, {"bias", &bias}}; }

  bool inputs_first_;
};

}  // namespace spool::nn
