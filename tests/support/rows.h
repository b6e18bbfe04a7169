#pragma once

#include "support/testing.h"

namespace testing {

/// Checks that `f` keeps a LoD on x's four rows, and gives the outputs and gradients that it gives
/// on each sequence alone.
inline void keeps_sequences_apart(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                                  std::vector<Tensor> weights = {}) {
  const Lod lod = Lod::from_lengths({{0, 3, 0, 1}});
  const Tensor batch = f(with_lod(x, lod));
  CHECK(batch.lod() == lod);
  Inputs pieces;
  for (const Tensor& sequence : split(x, {0, 3, 0, 1})) pieces.push_back(f(sequence));
  const Tensor joined = concat(pieces);
  CHECK(near(batch, joined, 1e-10));

  weights.push_back(x);
  const Tensor seed = randn(batch.shape(), batch.dtype());
  const std::vector<Tensor> expected = grad(joined, weights, {.seed = seed});
  const std::vector<Tensor> actual = grad(batch, weights, {.seed = seed});
  for (size_t i = 0; i < actual.size(); ++i) CHECK(near(actual[i], expected[i], 1e-10));
}

}  // namespace testing
