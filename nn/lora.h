#pragma once

#include <spool/nn/module.h>

#include <string>
#include <vector>

namespace spool::nn {

struct LoraOptions {
  int64_t rank = 8;
  double alpha = 8;  ///< the update is scaled by alpha / rank
};

/// LoRA's transform for Module::attach: weight + scale * b a, where the weight counts as a matrix
/// with a row for each index of its first axis. b starts at zero.
///
/// Linear, Embedding, Conv2d without groups, and self-attention multiply by a and then by b, and so
/// never form the update. Other modules do form it.
class LowRank : public AdditiveTransform {
 public:
  /// With `inputs_first`, the weight is [in, out], and the update is transposed.
  LowRank(const Shape& weight, LoraOptions options, bool inputs_first = false);

  Tensor forward(const Tensor& weight) override;
  Tensor added_to_product(const Tensor& x) const override;

  Tensor a;      ///< [rank, in], as "lora_a"
  Tensor b;      ///< [out, rank], as "lora_b"
  Tensor scale;  ///< a buffer, as "lora_scale"

 private:
  detail::Members public_tensors() override {
    return {{"lora_a", &a}, {"lora_b", &b}, {"lora_scale", &scale, true}};
  }

  bool inputs_first_;
};

/// Freezes the module, and attaches a LowRank to each weight that a name picks. "q_proj" picks each
/// "q_proj.weight", and the end of a parameter's own path does too. Make the optimizer after this.
/// Returns the weights' paths. Refuses a name that picks nothing, and then changes nothing.
std::vector<std::string> add_lora(Module& module, const std::vector<std::string>& names,
                                  LoraOptions options = {});

/// The live state of the LowRanks alone, under its keys in state_dict().
TensorMap lora_state_dict(Module& module);
/// Loads that into a module, after attaching the LowRanks that it lacks. If it lacked any, the
/// rest of it is frozen, as by add_lora.
void load_lora(Module& module, const TensorMap& state);

/// Adds each update to its weight, and drops it. The weights stay frozen, and 16-bit ones
/// become float32.
void merge_lora(Module& module);

}  // namespace spool::nn
