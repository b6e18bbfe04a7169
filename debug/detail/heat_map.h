#pragma once

#include <spool/autograd/tensor.h>

#include <string>
#include <vector>

namespace spool::detail {

/// A tensor as a small grid. Its last axis runs across and all the others down; a list with a LoD
/// runs down. Where that makes too many cells, each stands for a block of elements, and shows the
/// one of the largest size, so that no spike or NaN is lost.
struct HeatMap {
  HeatMap(const Tensor& tensor, int64_t most_cells);

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  std::string cells;  ///< row by row, with spaces between
  std::vector<std::vector<int64_t>>
      boundaries;  ///< for each LoD level, the grid rows where a sequence starts
};

}  // namespace spool::detail
