#include <spool/core/kernels/gpu/call.h>
#include <spool/core/kernels/gpu/run.h>

namespace spool::detail::kernels::gpu {
namespace {

void run_pooling(Gpu& gpu, std::string_view kernel, const Array& images, const Array& pooled,
                 const Array* winners, const Pooling& geometry, int64_t count) {
  const DType places = size_of(images.dtype()) == 4 ? DType::i32 : DType::i64;
  Call call(gpu, {"pooling", kernel, images.dtype(), places});
  call.dense({&images, &pooled, winners}).integers({count, images.size(3)});
  for (const PoolAxis& axis : {geometry.rows, geometry.columns})
    call.record({axis.size, axis.count, axis.kernel, axis.stride, axis.padding});
  call.run(count);
}

void run_cell(Gpu& gpu, std::string_view kernel, Cell cell, const StepArrays& step) {
  const Array& output = step.output;
  Call(gpu, {"cells", kernel, output.dtype()})
      .dense({&step.from_input, &step.from_hidden, &step.state, &output,
              step.trace ? &*step.trace : nullptr})
      .integers({output.numel(), output.size(1), static_cast<int64_t>(cell), gate_blocks(cell),
                 state_blocks(cell), trace_blocks(cell)})
      .run(output.numel());
}

}  // namespace

void run(Gpu& gpu, const Pooling& instruction, Operands inputs, Operands outputs) {
  run_pooling(gpu, "pool", *inputs[0], *outputs[0], outputs.optional(1), instruction,
              outputs[0]->numel());
}

void run(Gpu& gpu, const Unpooling& instruction, Operands inputs, Operands outputs) {
  run_pooling(gpu, "unpool", *outputs[0], *inputs[0], inputs.optional(1),
              {instruction.rows, instruction.columns}, outputs[0]->numel());
}

void run(Gpu& gpu, const Recurrence& instruction, Operands inputs, Operands outputs) {
  step_through(instruction, inputs, outputs,
               [&](const StepArrays& step) { run_cell(gpu, "advance", instruction.cell, step); });
}

void run(Gpu& gpu, const RecurrenceBackward& instruction, Operands inputs, Operands outputs) {
  step_through(instruction, inputs, outputs, [&](const StepArrays& step) {
    run_cell(gpu, "retreat", instruction.forward.cell, step);
  });
}

}  // namespace spool::detail::kernels::gpu
