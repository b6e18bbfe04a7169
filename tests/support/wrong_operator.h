#pragma once

#include "support/testing.h"

namespace testing {

/// y = 2 x, with a backward that triples.
struct Tripler final : Operator {
  std::string_view name() const override { return "Tripler"; }
  Tensor forward(Inputs in) override { return 2 * in[0]; }
  Gradients backward(const Tensor& grad) override { return {3 * grad}; }
};

/// A pass of four steps in DebugMode, of which the third is wrong.
inline Tensor loss_with_a_wrong_step() {
  const DebugMode debug;
  return sum(tanh(record<Tripler>({sin(variable({3}))})));
}

}  // namespace testing
