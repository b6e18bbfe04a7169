#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::kernels::cpu {
namespace {

Plane plane_at(const Array& matrix, int64_t row) {
  return {matrix.bytes() + row * matrix.size(1) * size_of(matrix.dtype()), matrix.size(1), 1};
}

// Some rows of a Recurrence's operands, which are those of the sequences from `first` on.
Slab cells_at(Operands inputs, Operands outputs, const Array& from_hidden, int64_t row,
              int64_t rows, int64_t first) {
  const Array* trace = outputs.optional(2);
  return {rows,
          inputs[1]->size(1),
          {plane_at(*inputs[0], row), plane_at(from_hidden, 0), plane_at(*outputs[1], first),
           plane_at(*outputs[0], row), trace ? plane_at(*trace, row) : Plane{}}};
}

// The right side of each step's product: packed once, unless the steps are too few to repay that,
// or there is one sequence, whose products read the weight as it lies.
class PackedWeight {
 public:
  PackedWeight(const Array& matrix, std::span<const int64_t> steps)
      : values_(steps.size() < 5 || steps[1] == 1 ? matrix : vectors().pack_panels(matrix)) {}

  bool packed() const { return values_.rank() == 3; }

  /// out = bias + a times the matrix, or without a bias, out += a times the matrix.
  void multiply(const Array& out, const Array& a, const Array* bias) const {
    if (!packed()) return matmul_into(out, a, values_, bias, !bias);
    dispatch_floating(out.dtype(), [&]<class T>() {
      vectors().multiply_in_registers(Product<T>{.rows = out.size(0),
                                                 .columns = out.size(1),
                                                 .depth = a.size(1),
                                                 .out = Matrix<T>::of(out),
                                                 .a = Matrix<T>::of(a),
                                                 .b = Matrix<T>::of(values_),
                                                 .bias = bias ? bias->data<T>() : nullptr,
                                                 .adds = !bias,
                                                 .panel_stride = values_.stride(0)});
    });
  }

 private:
  Array values_;
};

// Neighbouring sequences, which one thread takes through all their steps.
struct SequenceGroup {
  std::span<const int64_t> steps;
  int64_t first;
  int64_t count;

  // Where their rows start in step t, and how many are still going.
  int64_t row(int64_t t) const { return steps[t] + first; }
  int64_t rows(int64_t t) const { return std::min(count, steps[t + 1] - row(t)); }

  int64_t length() const {
    int64_t t = 0;
    while (t + 1 < std::ssize(steps) && rows(t) > 0) ++t;
    return t;
  }
};

// Sequences do not depend on each other, so the threads need not meet after each step.
void for_each_convoy(const Recurrence& recurrence, const Array& matrix, const PackedWeight& weight,
                     FunctionRef<void(const SequenceGroup&)> visit) {
  const std::span<const int64_t> steps = recurrence.steps;
  if (steps.back() == 0) return;
  const int64_t sequences = steps[1];
  const int64_t work = steps.back() / sequences * divide_up(matrix.numel(), 16);
  // With a packed weight, a row's bits do not depend on its group, so the threads may set the
  // size.
  const int64_t share = std::clamp<int64_t>(divide_up(sequences, num_threads()), 4, 16);
  const bool worth_sharing = weight.packed() && sequences > 3 * grain_for(work);
  const int64_t size = worth_sharing ? std::max(share, grain_for(work)) : sequences;
  const int64_t groups = divide_up(sequences, size);
  parallel_for(groups, 1, [&](int64_t i, int64_t /*end*/) {
    // Long and short ones take turns, so that each thread gets some of both.
    const int64_t first = (i % 2 == 0 ? i / 2 : groups - 1 - i / 2) * size;
    visit({steps, first, std::min(size, sequences - first)});
  });
}

}  // namespace

void run(const Recurrence& instruction, Operands inputs, Operands outputs) {
  const Array& weight = *inputs[1];
  const Array& bias = *inputs[2];
  const Array& state = *outputs[1];
  const auto& [cell, steps] = instruction;
  const int64_t size = weight.size(1);
  const PackedWeight panels(weight.transpose(0, 1), steps);
  const auto kernel = vectors().cell_kernels(cell, weight.dtype()).forward;
  for_each_convoy(instruction, weight, panels, [&](const SequenceGroup& group) {
    const Array from_hidden({group.count, weight.size(0)}, weight.dtype());
    const Array hidden = state.slice(1, 0, size);
    for (int64_t t = 0, length = group.length(); t < length; ++t) {
      const int64_t row = group.row(t);
      const int64_t rows = group.rows(t);
      panels.multiply(from_hidden.slice(0, 0, rows), hidden.slice(0, group.first, rows), &bias);
      kernel(cells_at(inputs, outputs, from_hidden, row, rows, group.first));
    }
  });
}

bool bind_calls(const Recurrence& instruction, Operands inputs, Operands outputs, Binder& binder) {
  const auto& [cell, steps] = instruction;
  if (steps.size() != 2 || steps[1] == 0 || steps[1] > 64) return false;
  const Array weight = inputs[1]->transpose(0, 1);
  const Shape gates = {steps[1], weight.size(1)};
  const Array from_hidden = Array::borrow(binder.take(gates.numel() * size_of(weight.dtype())),
                                          gates, weight.dtype(), false);
  const Array hidden = outputs[1]->slice(0, 0, steps[1]).slice(1, 0, weight.size(0));
  if (!bind_calls(Matmul{false}, {&hidden, &weight, inputs[2]}, {&from_hidden}, binder))
    return false;
  binder.add(vectors().cell_kernels(cell, weight.dtype()).forward,
             cells_at(inputs, outputs, from_hidden, 0, steps[1], 0), max_operands);
  return true;
}

void run(const RecurrenceBackward& instruction, Operands inputs, Operands outputs) {
  const Array& output_grad = *inputs[0];
  const Array& weight = *inputs[1];
  const Array& trace = *inputs[2];
  const Array& from_input = *outputs[0];
  const Array& from_hidden = *outputs[1];
  const Array& state_grad = *outputs[2];
  const auto& [cell, steps] = instruction.forward;
  const int64_t size = weight.size(1);
  const PackedWeight panels(weight, steps);
  const auto kernel = vectors().cell_kernels(cell, weight.dtype()).backward;
  for_each_convoy(instruction.forward, weight, panels, [&](const SequenceGroup& group) {
    for (int64_t t = group.length(); t-- > 0;) {
      const int64_t row = group.row(t);
      const int64_t rows = group.rows(t);
      kernel(
          {rows,
           size,
           {plane_at(from_input, row), plane_at(from_hidden, row),
            plane_at(state_grad, group.first), plane_at(output_grad, row), plane_at(trace, row)}});
      const Array hidden_grad = state_grad.slice(0, group.first, rows).slice(1, 0, size);
      panels.multiply(hidden_grad, from_hidden.slice(0, row, rows), nullptr);
    }
  });
}

}  // namespace spool::detail::kernels::cpu
