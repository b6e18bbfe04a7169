#pragma once

#include <spool/core/graph/program.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>

namespace spool::detail::graph {

/// A step of a Program, with all that running it needs.
struct Program::Task {
  // A slot's first use. It may take over the block of an input that it is the last to need.
  struct FirstUse {
    Slot* slot;
    Slot* donor;
  };

  Step step;
  /// If it is bound: its calls, and the end of the tasks from it on that need nothing but theirs.
  uint32_t first_call = 0, end_call = 0, plain_until = 0;
  SmallVector<const Array*, 6> operands = {};
  SmallVector<FirstUse, 2> first_uses = {};
  SmallVector<uint32_t, 4> deaths = {};
  std::unique_ptr<kernels::cpu::Interpreter> interpreter = {};
  bool writes_outside = false;
  bool on_cpu = true;

  bool is_bound() const { return end_call > first_call; }
  Operands inputs() const { return {operands.data(), step.inputs.size()}; }
  Operands outputs() const { return {operands.data() + step.inputs.size(), step.outputs.size()}; }
};

}  // namespace spool::detail::graph
