#include <spool/core/kernels/cpu/fused/machine_code.h>
#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <bit>

namespace spool::detail::kernels::cpu {

Finisher::Finisher(const Finished& instruction, Operands inputs, const Array& out)
    : data_(out.bytes()), columns_(instruction.columns_of(out)), width_(size_of(out.dtype())) {
  rows_ = out.rank() == 2 ? out.size(0) : out.numel() / columns_;
  for (const auto& [formula, arguments] : instruction.stages) {
    Stage& stage = stages_.emplace_back(vectors().map_kernel(formula, out.dtype()));
    stage.planes.emplace_back(data_, columns_, 1);
    for (const int place : arguments) {
      const Array* x = place == Finished::Stage::result ? nullptr : inputs[place];
      x ? stage.planes.emplace_back(x->bytes(), x->stride(0), x->stride(1))
        : stage.planes.emplace_back(data_, columns_, 1);
    }
  }
  if (stages_.size() > 1 && out.numel() > chunk_elements) join_stages(instruction, out.dtype());
}

// Into one kernel of machine code, if there is one.
void Finisher::join_stages(const Finished& instruction, DType dtype) {
  using Lie = Arithmetic::Lie;
  Stage joined(nullptr);
  joined.planes.push_back(stages_[0].planes[0]);
  Arithmetic arithmetic{dtype, 1, {Lie::dense}};
  for (const Finished::Stage& stage : instruction.stages)
    arithmetic.inputs +=
        stage.arguments.size() - std::ranges::count(stage.arguments, Finished::Stage::result);
  for (size_t i = 0; i < stages_.size(); ++i) {
    const auto& [formula, arguments] = instruction.stages[i];
    if (!is_arithmetic(formula) || arithmetic.inputs >= max_operands) return;
    arithmetic.steps.push_back({formula, {}, i + 1 == stages_.size()});
    for (size_t j = 0; j < arguments.size(); ++j) {
      const bool is_result = arguments[j] == Finished::Stage::result;
      arithmetic.steps[i].arguments.push_back(!is_result ? joined.planes.size()
                                              : i == 0   ? 0
                                                         : arithmetic.inputs + i - 1);
      if (is_result) continue;
      const Plane& plane = joined.planes.emplace_back(stages_[i].planes[j + 1]);
      arithmetic.planes.push_back(plane.column_stride == 0 ? Lie::constant : Lie::dense);
    }
  }
  joined.planes.push_back(joined.planes[0]);
  arithmetic.planes.push_back(Lie::dense);
  joined.kernel = machine_code_for(arithmetic);
  if (joined.kernel) stages_ = {joined};
}

void Finisher::finish(const void* first, int64_t rows, int64_t columns, Binder* binder) const {
  constexpr int64_t cached_elements = 4096;
  const int64_t width = width_;
  const int64_t start = static_cast<const std::byte*>(first) - data_;
  const int64_t top = start == 0 ? 0 : start / (width * columns_);
  const int64_t column = (start >> std::countr_zero<uint64_t>(width)) - top * columns_;
  const int64_t band =
      rows * columns <= cached_elements ? rows : divide_up(cached_elements, columns);
  for (int64_t row = top, end = top + rows; row < end; row += band) {
    for (const auto& [kernel, planes] : stages_) {
      KernelCall slab;
      slab.more = slab.planes.data();
      slab.rows = std::min(band, end - row);
      slab.columns = columns;
      bool is_line = true;
      for (size_t i = 0; const auto& [data, down, along] : planes) {
        slab.planes[i++] = {data + (row * down + column * along) * width, down, along};
        is_line &= down == along * columns;
      }
      if (is_line) slab.columns *= std::exchange(slab.rows, 1);
      call_or_bind(binder, kernel, slab, planes.size());
    }
  }
}

void Finisher::finish_all() const {
  const int64_t columns = columns_;
  share_out(rows_, columns * std::ssize(stages_), [&](int64_t begin, int64_t end) {
    finish(data_ + begin * columns * width_, end - begin, columns);
  });
}

void run(const Finished& instruction, Operands inputs, Operands outputs) {
  const Finisher finisher(instruction, inputs, *outputs[0]);
  const Operands own = inputs.first(instruction.product_inputs);
  std::visit([&](const auto& product) { run(product, own, *outputs[0], &finisher); },
             instruction.product);
}

bool bind_calls(const Finished& instruction, Operands inputs, Operands outputs, Binder& binder) {
  const auto* product = std::get_if<Matmul>(&instruction.product);
  if (!product || !bind_calls(*product, inputs.first(instruction.product_inputs), outputs, binder))
    return false;
  const Array& out = *outputs[0];
  Finisher(instruction, inputs, out).finish(out.bytes(), out.size(0), out.size(1), &binder);
  return true;
}

}  // namespace spool::detail::kernels::cpu
