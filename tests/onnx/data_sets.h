#pragma once

#include <spool/onnx.h>
#include <spool/onnx/detail/wire/wire.h>

#include <bit>

#include "support/testing.h"

namespace testing {

/// A model's inputs with their outputs, in a folder as ONNX's test data has them.
struct DataSet {
  DataSet(const std::filesystem::path& folder, const onnx::Model& model)
      : inputs(read(folder, "input", model.inputs())),
        outputs(read(folder, "output", model.outputs())) {}

  std::vector<Tensor> inputs, outputs;

 private:
  static std::vector<Tensor> read(const std::filesystem::path& folder, std::string_view kind,
                                  const std::vector<onnx::Port>& ports) {
    std::vector<Tensor> tensors;
    for (const onnx::Port& port : ports) {
      const Tensor x =
          detail::onnx::read_tensor(folder / fmt::format("{}_{}.pb", kind, tensors.size()));
      tensors.push_back(port.dtype == DType::bf16 && is_integer(x.dtype()) ? from_bits(x) : x);
    }
    return tensors;
  }

  // Older releases keep bfloat16 as the integers that have its bits.
  static Tensor from_bits(const Tensor& x) {
    std::vector<float> values;
    for (const uint32_t bits : x.to_vector<uint32_t>())
      values.push_back(std::bit_cast<float>(bits << 16));
    return cast(from_vector(values, x.shape()), DType::bf16);
  }
};

inline bool draws_numbers(const onnx::Model& model) {
  return std::ranges::any_of(model.op_counts(), [](const auto& op) {
    return op.first == "Bernoulli" || op.first.starts_with("Random");
  });
}

/// One number that depends on every floating output, by weights that are the same at each call.
inline Tensor weighted_total(const std::vector<Tensor>& outputs) {
  Generator generator(1);
  const UseGenerator seeded(generator);
  Tensor total = zeros({}, DType::f64);
  for (const Tensor& y : outputs) {
    if (is_floating(y.dtype())) total = total + sum(y * randn(y.shape()));
  }
  return total;
}

}  // namespace testing
