#pragma once

#include <spool/core/kernels/fast_paths/layers/convolution.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/core/kernels/primitives/matmul.h>

#include <variant>
#include <vector>

namespace spool::detail::kernels {

/// A product's inputs, and those of its stages -> out: the product, and then some maps on it in
/// place, such as an activation. A kernel does those while each part of the result is in the cache.
///
/// The product is a Matmul that does not add, or a plain Convolution. The stages see `out` as a
/// row-major matrix, with a Convolution's channels for columns. Their inputs have that matrix's
/// shape, and rows that are dense or constant.
struct Finished {
  struct Stage {
    static constexpr int result = -1;

    Formula formula;
    SmallVector<int, 3> arguments;  ///< places among the inputs, or `result`
  };

  std::variant<Matmul, Convolution> product;
  size_t product_inputs;
  std::vector<Stage> stages = {};

  int64_t columns_of(const Array& out) const {
    return out.size(std::holds_alternative<Matmul>(product) ? out.rank() - 1 : 1);
  }
  Array as_matrix(const Array& out) const {
    const int64_t columns = columns_of(out);
    return out.view({out.numel() / columns, columns}, {columns, 1});
  }
};
void decompose(const Finished& instruction, Operands inputs, Operands outputs);

}  // namespace spool::detail::kernels
