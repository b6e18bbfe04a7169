#pragma once

// The instructions that have kernels. The others are decomposed.
#include <spool/core/kernels/gpu/gpu.h>

namespace spool::detail::kernels::gpu {

void run(Gpu& gpu, const Copy& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Map& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Fused& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Ramp& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Random& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const DropoutFactors& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const SgdStep& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const AdamStep& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const RmspropStep& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const AdagradStep& instruction, Operands inputs, Operands outputs);

void run(Gpu& gpu, const Reduce& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const ArgReduce& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const SegmentReduce& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const SegmentPeaks& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Scan& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Softmax& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const RowNorm& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const RowNormBackward& instruction, Operands inputs, Operands outputs);

void run(Gpu& gpu, const Check& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Gather& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Scatter& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const PickRows& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const RepeatRows& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Sort& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Search& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const WeighTargets& instruction, Operands inputs, Operands outputs);

void run(Gpu& gpu, const Matmul& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Pooling& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Unpooling& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const Recurrence& instruction, Operands inputs, Operands outputs);
void run(Gpu& gpu, const RecurrenceBackward& instruction, Operands inputs, Operands outputs);

template <class I>
concept Runs = requires(Gpu& gpu, const I& instruction, Operands operands) {
  run(gpu, instruction, operands, operands);
};

}  // namespace spool::detail::kernels::gpu
