#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/tile.h>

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

/// One step of some sequences. Forward reads the first two planes, updates the state, and writes
/// the output and the trace. Backward reads the trace, and has the others' gradients in their
/// places: it reads the output's, updates the state's, and writes the first two.
struct CellStep {
  int64_t rows;
  int64_t size;
  Plane from_input;   ///< the input's share of the gates
  Plane from_hidden;  ///< the hidden state's; its gradient differs from that only in a GRU
  Plane state;        ///< its gradient leaves out what comes through from_hidden
  Plane output;
  Plane trace;  ///< forward skips it if it has no data
};

struct CellKernels {
  void (*forward)(const CellStep&);
  void (*backward)(const CellStep&);
};

/// For float32 and float64, on the instruction set in use.
CellKernels cell_kernels(Cell cell, DType dtype);

}  // namespace spool::detail::kernels
