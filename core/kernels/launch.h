#pragma once

#include <spool/core/kernels/cpu/run.h>
#include <spool/core/kernels/instruction.h>

namespace spool::detail::kernels {

void launch_on_device(const Instruction& instruction, Operands inputs, Operands outputs);

/// Apart, so that the CPU's way has no room to make for an Instruction.
template <class I>
[[gnu::noinline]] void launch_elsewhere(const I& instruction, Operands inputs, Operands outputs) {
  launch_on_device(instruction, inputs, outputs);
}

/// The one way to the elements. On the CPU it runs the instruction, and elsewhere it queues it.
///
/// The operands lie on one device, except that an input on the CPU which shows a single number goes
/// with any, and that Copy crosses between devices.
template <class I>
void launch(const I& instruction, Operands inputs, Operands outputs) {
  if (!device_of(outputs).is_cpu() || !device_of(inputs).is_cpu()) [[unlikely]]
    return launch_elsewhere(instruction, inputs, outputs);
  if constexpr (cpu::Runs<I>) {
    cpu::run(instruction, inputs, outputs);
  } else {
    decompose(instruction, inputs, outputs);
  }
}

}  // namespace spool::detail::kernels
