#pragma once

#include "support/ragged.h"

namespace testing {

/// Checks that `f` keeps a LoD on x's four rows, and gives the outputs and gradients that it gives
/// on each sequence alone.
inline void keeps_sequences_apart(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                                  std::vector<Tensor> weights = {}) {
  const Tensor batch = with_lod(x, Lod::from_lengths({{0, 3, 0, 1}}));
  const Tensor y = f(batch);
  CHECK(y.lod() == batch.lod());
  weights.push_back(x);
  check_same_with_gradients(y, map_sequences(batch, f), weights);
}

}  // namespace testing
