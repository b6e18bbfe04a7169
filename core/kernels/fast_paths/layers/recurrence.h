#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/kernels/operands.h>

#include <array>
#include <optional>

namespace spool::detail::kernels {

/// The recurrent cells. The first two are the plain RNN's.
enum class Cell : uint8_t { tanh, relu, gru, lstm };

// A cell's rows are made of blocks of the hidden size.

constexpr int64_t gate_blocks(Cell cell) {
  return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
}

/// The hidden state, and after it an LSTM's cell state.
constexpr int64_t state_blocks(Cell cell) { return cell == Cell::lstm ? 2 : 1; }

/// What a step leaves for backward: the state before it, the activated gates, and in a GRU or an
/// LSTM one more value.
constexpr int64_t trace_blocks(Cell cell) {
  return state_blocks(cell) + gate_blocks(cell) + (gate_blocks(cell) > 1 ? 1 : 0);
}

/// A cell that runs along sequences whose rows lie step by step. Step t has the rows from steps[t]
/// up to steps[t + 1], one for each of the first sequences, and never more than the step before.
///
/// from_input, weight, bias -> the hidden state of every row; updates the state from the initial to
/// the final one; [trace].
///
/// The gates are the input's share, `from_input`, and the hidden state's, which the weight, of
/// [gates, hidden], and the bias give. All but the weight are row-major.
struct Recurrence {
  Cell cell;
  std::span<const int64_t> steps;
};

/// output_grad, weight, trace -> the gradients of the input's and the hidden state's share of the
/// gates, which are one array but for a GRU; updates the final state's gradient to the initial
/// one's.
struct RecurrenceBackward {
  Recurrence forward;
};

void decompose(const Recurrence& instruction, Operands inputs, Operands outputs);
void decompose(const RecurrenceBackward& instruction, Operands inputs, Operands outputs);

/// `trace` may be null.
Array run_recurrence(const Recurrence& recurrence, const Array& from_input, const Array& weight,
                     const Array& bias, const Array& state, const Array* trace);
std::array<Array, 2> rewind_recurrence(const Recurrence& recurrence, const Array& output_grad,
                                       const Array& weight, const Array& trace,
                                       const Array& state_grad);

/// One step's rows of each array. Forward reads the first two, updates the state, and writes the
/// output and the trace. Backward reads the trace, and has the others' gradients in their places:
/// it reads the output's, updates the state's, and writes the first two.
struct StepArrays {
  Array from_input, from_hidden, state, output;
  std::optional<Array> trace;
};

/// The two instructions as a product and a call of `cell` for each step.
void step_through(const Recurrence& instruction, Operands inputs, Operands outputs,
                  FunctionRef<void(const StepArrays&)> cell);
void step_through(const RecurrenceBackward& instruction, Operands inputs, Operands outputs,
                  FunctionRef<void(const StepArrays&)> cell);

}  // namespace spool::detail::kernels
