#include <spool/core/parallel.h>
#include <spool/debug/detail/heat_map.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/ops.h>

#include <fmt/ranges.h>

#include <cmath>

namespace spool::detail {

HeatMap::HeatMap(const Tensor& tensor, int64_t most_cells) {
  constexpr int64_t longest_side = 64;
  if (tensor.numel() == 0) return;
  const bool runs_down = tensor.rank() == 0 || (tensor.rank() == 1 && !tensor.lod().empty());
  const int64_t width = runs_down ? 1 : tensor.size(-1);
  const int64_t height = tensor.numel() / width;

  // The shorter side is cut to a square's at most, and the longer one gets the rest.
  const auto square = static_cast<int64_t>(std::sqrt(most_cells));
  const int64_t most_columns = std::min(longest_side, most_cells / std::min(height, square));
  block_columns = divide_up(width, most_columns);
  columns = divide_up(width, block_columns);
  block_rows = divide_up(height, std::min(longest_side, most_cells / columns));
  rows = divide_up(height, block_rows);

  Tensor grid = reshape(to_floating(tensor.detach()), {height, width});
  if (block_rows * block_columns > 1) {
    grid = pad(pad(grid, 0, 0, rows * block_rows - height), 1, 0, columns * block_columns - width);
    grid = reshape(grid, {rows, block_rows, columns, block_columns});
    const Tensor high = max(grid, {1, 3});
    const Tensor low = min(grid, {1, 3});
    grid = where(high > -low, high, low);
  }
  cells = fmt::format("{:.3g}", fmt::join(grid.to_vector<double>(), " "));

  for (int level = tensor.lod().levels(); level-- > 0;) {
    std::vector<int64_t>& lines = *boundaries.emplace(boundaries.begin());
    for (int64_t offset : tensor.lod().level(level)) {
      for (int below = level + 1; below < tensor.lod().levels(); ++below)
        offset = tensor.lod().level(below)[offset];
      const int64_t line = offset * (height / tensor.size(0)) / block_rows;
      if (line > 0 && line < rows && (lines.empty() || lines.back() != line)) lines.push_back(line);
    }
  }
}

}  // namespace spool::detail
