#include <spool/core/kernels/launch.h>

#include <vector>

namespace spool::detail::kernels {
namespace {

using Blocks = std::vector<Array>;

Blocks blocks_of(const Array& rows, int64_t size) {
  Blocks blocks;
  for (int64_t first = 0; first < rows.size(1); first += size)
    blocks.push_back(rows.slice(1, first, size));
  return blocks;
}

void write_blocks(const Array& rows, const Blocks& blocks) {
  const int64_t size = blocks[0].size(1);
  for (int64_t i = 0; i < std::ssize(blocks); ++i) copy(rows.slice(1, i * size, size), blocks[i]);
}

void advance_cell(Cell cell, const StepArrays& step) {
  using enum Formula;
  const int64_t size = step.output.size(1);
  const Blocks x = blocks_of(step.from_input, size);
  const Blocks h = blocks_of(step.from_hidden, size);
  const Blocks before = blocks_of(step.state, size);
  const auto gate = [&](Formula formula, size_t i) { return map(formula, map(add, x[i], h[i])); };
  Blocks trace = before;
  Blocks after;
  if (cell == Cell::lstm) {
    const Blocks gates = {gate(sigmoid, 0), gate(sigmoid, 1), gate(tanh, 2), gate(sigmoid, 3)};
    const Array memory = map(add_product, map(multiply, gates[0], gates[2]), gates[1], before[1]);
    trace.insert(trace.end(), gates.begin(), gates.end());
    trace.push_back(map(tanh, memory));
    after = {map(multiply, gates[3], trace.back()), memory};
  } else if (cell == Cell::gru) {
    const Array reset = gate(sigmoid, 0);
    const Array kept = gate(sigmoid, 1);
    const Array fresh = map(tanh, map(add_product, x[2], reset, h[2]));
    trace.insert(trace.end(), {reset, kept, fresh, h[2]});
    after = {map(add_product, fresh, kept, map(subtract, before[0], fresh))};
  } else {
    after = {gate(cell == Cell::tanh ? tanh : relu, 0)};
    trace.push_back(after[0]);
  }
  if (step.trace) write_blocks(*step.trace, trace);
  write_blocks(step.state, after);
  copy(step.output, after[0]);
}

void retreat_cell(Cell cell, const StepArrays& step) {
  using enum Formula;
  const int64_t size = step.output.size(1);
  const Blocks trace = blocks_of(*step.trace, size);
  const Blocks carried = blocks_of(step.state, size);
  const Array dh = map(add, carried[0], step.output);
  // The gradient at a gate, whose activated value is multiplied by `factor`.
  const auto through = [](Formula rule, const Array& grad, const Array& factor, const Array& gate) {
    return map(rule, map(multiply, grad, factor), gate);
  };
  if (cell == Cell::lstm) {
    const Array dc = map(add, carried[1], through(tanh_backward, dh, trace[5], trace[6]));
    write_blocks(step.from_input, {through(sigmoid_backward, dc, trace[4], trace[2]),
                                   through(sigmoid_backward, dc, trace[1], trace[3]),
                                   through(tanh_backward, dc, trace[2], trace[4]),
                                   through(sigmoid_backward, dh, trace[6], trace[5])});
    fill(carried[0], 0);
    copy(carried[1], map(multiply, dc, trace[3]));
  } else if (cell == Cell::gru) {
    const Array share = map(subtract, number(1, dh.dtype()), trace[2]);
    const Array dfresh = through(tanh_backward, dh, share, trace[3]);
    const Array dreset = through(sigmoid_backward, dfresh, trace[4], trace[1]);
    const Array dkept = through(sigmoid_backward, dh, map(subtract, trace[0], trace[3]), trace[2]);
    write_blocks(step.from_input, {dreset, dkept, dfresh});
    write_blocks(step.from_hidden, {dreset, dkept, map(multiply, dfresh, trace[1])});
    copy(carried[0], map(multiply, dh, trace[2]));
  } else {
    copy(step.from_input, map(cell == Cell::tanh ? tanh_backward : relu_backward, dh, trace[1]));
    fill(carried[0], 0);
  }
}

}  // namespace

void step_through(const Recurrence& instruction, Operands inputs, Operands outputs,
                  FunctionRef<void(const StepArrays&)> cell) {
  const Array& weight = *inputs[1];
  const std::span<const int64_t> steps = instruction.steps;
  for (size_t t = 0; t + 1 < steps.size(); ++t) {
    const int64_t count = steps[t + 1] - steps[t];
    const auto rows = [&](const Array& all) { return all.slice(0, steps[t], count); };
    const Array state = outputs[1]->slice(0, 0, count);
    const Array from_hidden({count, weight.size(0)}, weight.dtype(), weight.device());
    matmul_into(from_hidden, state.slice(1, 0, weight.size(1)), turned(weight), inputs[2]);
    cell({rows(*inputs[0]), from_hidden, state, rows(*outputs[0]),
          outputs.size() == 3 ? std::optional(rows(*outputs[2])) : std::nullopt});
  }
}

void step_through(const RecurrenceBackward& instruction, Operands inputs, Operands outputs,
                  FunctionRef<void(const StepArrays&)> cell) {
  const Array& weight = *inputs[1];
  const std::span<const int64_t> steps = instruction.forward.steps;
  for (size_t t = steps.size() - 1; t-- > 0;) {
    const int64_t count = steps[t + 1] - steps[t];
    const auto rows = [&](const Array& all) { return all.slice(0, steps[t], count); };
    const Array state = outputs[2]->slice(0, 0, count);
    cell({rows(*outputs[0]), rows(*outputs[1]), state, rows(*inputs[0]), rows(*inputs[2])});
    matmul_into(state.slice(1, 0, weight.size(1)), rows(*outputs[1]), weight, nullptr, true);
  }
}

void decompose(const Recurrence& instruction, Operands inputs, Operands outputs) {
  step_through(instruction, inputs, outputs,
               [&](const StepArrays& step) { advance_cell(instruction.cell, step); });
}

void decompose(const RecurrenceBackward& instruction, Operands inputs, Operands outputs) {
  step_through(instruction, inputs, outputs,
               [&](const StepArrays& step) { retreat_cell(instruction.forward.cell, step); });
}

Array run_recurrence(const Recurrence& recurrence, const Array& from_input, const Array& weight,
                     const Array& bias, const Array& state, const Array* trace) {
  Array output({recurrence.steps.back(), weight.size(1)}, weight.dtype(), weight.device());
  launch(recurrence, {&from_input, &weight, &bias}, Operands({&output, &state, trace}).present());
  return output;
}

std::array<Array, 2> rewind_recurrence(const Recurrence& recurrence, const Array& output_grad,
                                       const Array& weight, const Array& trace,
                                       const Array& state_grad) {
  const Array from_input({recurrence.steps.back(), weight.size(0)}, weight.dtype(),
                         weight.device());
  const Array from_hidden = recurrence.cell == Cell::gru ? Array::like(from_input) : from_input;
  launch(RecurrenceBackward{recurrence}, {&output_grad, &weight, &trace},
         {&from_input, &from_hidden, &state_grad});
  return {from_input, from_hidden};
}

}  // namespace spool::detail::kernels
