#pragma once

#include <spool/core/detail/interception.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels {

/// launch(), for an instruction whose kind is known only at run time.
void launch_any(const Instruction& instruction, Operands inputs, Operands outputs);

template <class I>
void run_on_cpu(const I& instruction, Operands inputs, Operands outputs) {
  if constexpr (cpu::Runs<I>) {
    cpu::run(instruction, inputs, outputs);
  } else {
    decompose(instruction, inputs, outputs);
  }
}

/// Whether all lie on the CPU, and none has 16 bits.
inline bool are_plain(Operands arrays) {
  for (const Array* array : arrays) {
    if (!array->device().is_cpu() || is_16_bit(array->dtype())) [[unlikely]]
      return false;
  }
  return true;
}

inline void require_memory(Operands arrays) {
  for (const Array* array : arrays) array->storage().require_memory();
}

inline bool lets_pass(Interceptor& own, Operands inputs, Operands outputs) {
  const auto is_small = [](const Array* x) {
    return x->numel() < Interceptor::large_elements && !x->storage().is_late();
  };
  own.has_launched = true;
  bool passes = own.lets_small_pass;
  for (size_t i = 0; passes && i < inputs.size(); ++i) passes = is_small(inputs[i]);
  for (size_t i = 0; passes && i < outputs.size(); ++i)
    passes = is_small(outputs[i]) && outputs[i]->storage().era >= storage_era;
  return passes;
}

/// Apart, so that the CPU's way has no room to make for an Instruction.
template <class I>
[[gnu::noinline]] void launch_elsewhere(const I& instruction, Operands inputs, Operands outputs) {
  Interceptor* own = threads_interceptor;
  if (!are_plain(outputs) || !are_plain(inputs) || (own && !lets_pass(*own, inputs, outputs)))
    return launch_any(instruction, inputs, outputs);
  if (!own) require_memory(inputs), require_memory(outputs);
  const Interception none(nullptr);
  run_on_cpu(instruction, inputs, outputs);
}

/// The one way to the elements. On the CPU it runs the instruction, and elsewhere it queues it.
/// If the thread has an Interceptor, the instruction goes there.
///
/// The operands lie on one device, except that an input on the CPU which shows a single number goes
/// with any, and that Copy crosses between devices.
template <class I>
void launch(const I& instruction, Operands inputs, Operands outputs) {
  if (any_interception() || !are_plain(outputs) || !are_plain(inputs)) [[unlikely]]
    return launch_elsewhere(instruction, inputs, outputs);
  run_on_cpu(instruction, inputs, outputs);
}

}  // namespace spool::detail::kernels
