#pragma once

// The CPU's back end. It is called directly, so it is a set of functions and no Backend.
#include <spool/core/kernels/cpu/loop/binder.h>
#include <spool/core/kernels/cpu/vectors.h>

namespace spool::detail::kernels::cpu {

void run(const Copy& instruction, Operands inputs, Operands outputs);
void run(const Map& instruction, Operands inputs, Operands outputs);
void run(const Reduce& instruction, Operands inputs, Operands outputs);
void run(const ArgReduce& instruction, Operands inputs, Operands outputs);
void run(const SegmentReduce& instruction, Operands inputs, Operands outputs);
void run(const Scan& instruction, Operands inputs, Operands outputs);
void run(const Sort& instruction, Operands inputs, Operands outputs);
void run(const Search& instruction, Operands inputs, Operands outputs);
void run(const Gather& instruction, Operands inputs, Operands outputs);
void run(const Scatter& instruction, Operands inputs, Operands outputs);
void run(const Check& instruction, Operands inputs, Operands outputs);
void run(const Matmul& instruction, Operands inputs, Operands outputs);
void run(const Ramp& instruction, Operands inputs, Operands outputs);
void run(const DropoutFactors& instruction, Operands inputs, Operands outputs);

void run(const Checksum& instruction, Operands inputs, Operands outputs);
void run(const Convolution& instruction, Operands inputs, Operands outputs);
void run(const Finished& instruction, Operands inputs, Operands outputs);
void run(const Fourier& instruction, Operands inputs, Operands outputs);
void run(const Fused& instruction, Operands inputs, Operands outputs);
void run(const LinkedScan& instruction, Operands inputs, Operands outputs);
void run(const Recurrence& instruction, Operands inputs, Operands outputs);
void run(const RecurrenceBackward& instruction, Operands inputs, Operands outputs);
void run(const RepeatRows& instruction, Operands inputs, Operands outputs);
void run(const PickRows& instruction, Operands inputs, Operands outputs);
void run(const SegmentPeaks& instruction, Operands inputs, Operands outputs);
void run(const GroupPeaks& instruction, Operands inputs, Operands outputs);
void run(const Squares& instruction, Operands inputs, Operands outputs);
void run(const WeighTargets& instruction, Operands inputs, Operands outputs);
void run(const Triangle& instruction, Operands inputs, Operands outputs);

void run(const Solve& instruction, Operands inputs, Operands outputs);
void run(const Cholesky& instruction, Operands inputs, Operands outputs);
void run(const LogDeterminant& instruction, Operands inputs, Operands outputs);
void run(const SingularValues& instruction, Operands inputs, Operands outputs);
void run(const Orthogonalize& instruction, Operands inputs, Operands outputs);
void run(const Eigenvalues& instruction, Operands inputs, Operands outputs);

template <class I>
  requires std::constructible_from<VectorInstruction, const I*>
void run(const I& instruction, Operands inputs, Operands outputs) {
  vectors().run(&instruction, inputs, outputs);
}

template <class Step>
concept OptimizerStep = std::constructible_from<StepRule, const Step*>;

void run_step(StepRule rule, const Array& grad, Operands updated);
void run(const OptimizerStep auto& step, Operands inputs, Operands outputs) {
  run_step(&step, *inputs[0], outputs);
}

template <class I>
concept Runs =
    requires(const I& instruction, Operands operands) { run(instruction, operands, operands); };

// These list the calls of kernels that give run()'s bits, where the work is so small that planning
// it would show. Otherwise they list nothing, and return false. The instruction has to stay.
bool bind_calls(const Reduce& instruction, Operands inputs, Operands outputs, Binder& binder);
bool bind_calls(const Matmul& instruction, Operands inputs, Operands outputs, Binder& binder);
bool bind_calls(const Finished& instruction, Operands inputs, Operands outputs, Binder& binder);
bool bind_calls(const Recurrence& instruction, Operands inputs, Operands outputs, Binder& binder);
bool bind_step(StepRule rule, const Array& grad, Operands updated, Binder& binder);
bool bind_calls(const OptimizerStep auto& step, Operands inputs, Operands outputs, Binder& binder) {
  return bind_step(&step, *inputs[0], outputs, binder);
}

/// Whether a Matmul of these matrices that adds gives the bits of a product and then a sum.
bool adds_as_a_whole(const Array& a, const Array& b);

}  // namespace spool::detail::kernels::cpu
