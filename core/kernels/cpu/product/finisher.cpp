#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <bit>

namespace spool::detail::kernels::cpu {

Finisher::Finisher(const Finished& instruction, Operands inputs, const Array& out)
    : matrix_(instruction.as_matrix(out)) {
  const auto plane_of = [](const Array& x) { return Plane{x.bytes(), x.stride(0), x.stride(1)}; };
  for (const auto& [formula, arguments] : instruction.stages) {
    Stage& stage = stages_.emplace_back(
        Stage{vectors().map_kernel(formula, out.dtype()), {plane_of(matrix_)}});
    for (const int place : arguments)
      stage.planes.push_back(plane_of(place == Finished::Stage::result ? matrix_ : *inputs[place]));
  }
}

void Finisher::finish(const void* first, int64_t rows, int64_t columns) const {
  constexpr int64_t cached_elements = 4096;
  const int64_t width = size_of(matrix_.dtype());
  const int64_t start = static_cast<const std::byte*>(first) - matrix_.bytes();
  const int64_t top = start == 0 ? 0 : start / (width * matrix_.size(1));
  const int64_t column = (start >> std::countr_zero<uint64_t>(width)) - top * matrix_.size(1);
  const int64_t band =
      rows * columns <= cached_elements ? rows : divide_up(cached_elements, columns);
  for (int64_t row = top, end = top + rows; row < end; row += band) {
    for (const auto& [kernel, planes] : stages_) {
      Slab slab{std::min(band, end - row), columns, {}};
      bool is_line = true;
      for (size_t i = 0; const auto& [data, down, along] : planes) {
        slab.planes[i++] = {data + (row * down + column * along) * width, down, along};
        is_line &= down == along * columns;
      }
      if (is_line) slab.columns *= std::exchange(slab.rows, 1);
      kernel(slab);
    }
  }
}

void Finisher::finish_all() const {
  const int64_t columns = matrix_.size(1);
  share_out(matrix_.size(0), columns * std::ssize(stages_), [&](int64_t begin, int64_t end) {
    finish(matrix_.bytes() + begin * columns * size_of(matrix_.dtype()), end - begin, columns);
  });
}

void run(const Finished& instruction, Operands inputs, Operands outputs) {
  const Finisher finisher(instruction, inputs, *outputs[0]);
  const Operands own = inputs.first(instruction.product_inputs);
  std::visit([&](const auto& product) { run(product, own, *outputs[0], &finisher); },
             instruction.product);
}

}  // namespace spool::detail::kernels::cpu
