#pragma once

#include "support/testing.h"

namespace testing {

/// A standard normal leaf of [rows, trailing...] with the LoD of these lengths.
inline Tensor ragged_variable(const Lod::Levels& lengths, const Shape& trailing,
                              DType dtype = DType::f64) {
  const Lod lod = Lod::from_lengths(lengths);
  return with_lod(randn(trailing.with_axis(0, lod.rows()), dtype), lod).set_requires_grad();
}

/// Checks that two results agree, and so do their gradients from one random seed.
inline void check_same_with_gradients(const Tensor& actual, const Tensor& expected,
                                      const Inputs& leaves, double tolerance = 1e-10) {
  REQUIRE(near(actual, expected, tolerance));
  const BackwardOptions options = {.seed = randn(actual.shape(), actual.dtype()),
                                   .retain_graph = true};
  const std::vector<Tensor> actual_grads = grad(actual, leaves, options);
  const std::vector<Tensor> expected_grads = grad(expected, leaves, options);
  for (size_t i = 0; i < leaves.size(); ++i) {
    INFO("gradient " << i);
    CHECK(near(actual_grads[i], expected_grads[i], tolerance));
  }
}

/// `each` on the rows of every sequence of x's last level, with the results joined.
inline Tensor map_sequences(const Tensor& x, FunctionRef<Tensor(const Tensor&)> each) {
  Inputs results;
  for (const Tensor& rows : split(with_lod(x, {}), x.lod().lengths().back()))
    results.push_back(each(rows));
  return concat(results);
}

}  // namespace testing
