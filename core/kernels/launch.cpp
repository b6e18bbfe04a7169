// What an instruction goes through on its way to an Interceptor or a device.
#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/device_storage.h>
#include <spool/core/kernels/launch.h>
#include <spool/core/kernels/widening.h>

#include <algorithm>

namespace spool::detail::kernels {
namespace {

bool lie_alike(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.is_dense() && b.is_dense() &&
         a.memory_order() == b.memory_order();
}

// Only dense bytes travel. Casts and strides are dealt with on either side of the trip.
void copy_across(const Array& target, const Array& source) {
  if (!source.device().is_cpu()) {
    if (target.device().is_cpu() && lie_alike(target, source))
      return DeviceStorage::of(source).download(target, source.offset());
    return copy(target, move_to(source.is_dense() ? source : clone(source), Device()));
  }
  // A write in place goes through a kernel, which holds it back after a failed check.
  if (lie_alike(target, source) && target.storage().version() == 0)
    return DeviceStorage::of(target).upload(source, target.offset());
  const bool fit_to_travel = source.is_dense() && source.dtype() == target.dtype();
  copy(target, move_to(fit_to_travel ? source : cast(source, target.dtype()), target.device()));
}

template <OnHost I>
void run_on_host(const I& instruction, Operands inputs, Operands outputs) {
  const StandIns given(inputs, [](const Array& input) { return move_to(input, Device()); });
  const StandIns made(outputs, [](const Array& out) { return Array::like(out, out.dtype(), {}); });
  cpu::run(instruction, given, made);
  for (size_t i = 0; i < outputs.size(); ++i) copy(*outputs[i], *Operands(made)[i]);
}

void require_on(Device device, const Array& operand) {
  if (operand.device() == device) return;
  throw DeviceError("the operands lie on two devices, {} and {}. Move one with to(x, device).",
                    device, operand.device());
}

void submit(Device device, const Instruction& instruction, Operands inputs, Operands outputs) {
  Attachment& attachment = attachment_of(device);
  const std::scoped_lock lock(attachment.mutex);
  for (const Array* input : inputs) {
    if (!input->device().is_cpu()) DeviceStorage::of(*input).prepare(false);
  }
  for (const Array* output : outputs) DeviceStorage::of(*output).prepare(true);
  attachment.backend().run(instruction, inputs, outputs);
}

void launch_on_device(const Instruction& instruction, Operands inputs, Operands outputs) {
  const Operands deciding = outputs.empty() ? inputs : outputs;
  if (std::ranges::all_of(deciding, [](const Array* array) { return array->numel() == 0; })) return;
  const Device device = deciding[0]->device();
  const bool copies = std::holds_alternative<Copy>(instruction);
  if (copies && inputs[0]->device() != device && !is_host_number(*inputs[0]))
    return copy_across(*outputs[0], *inputs[0]);

  for (const Array* output : outputs) require_on(device, *output);
  bool has_numbers = false;
  for (const Array* input : inputs) {
    const bool is_number = is_host_number(*input);
    if (!is_number) require_on(device, *input);
    has_numbers |= is_number;
  }
  if (has_numbers && !copies && !std::holds_alternative<Map>(instruction)) {
    const StandIns moved(inputs, [&](const Array& input) {
      if (!input.device().is_cpu()) return input;
      return move_to(input.view({}, {}), device).broadcast_to(input.shape());
    });
    return launch_on_device(instruction, moved, outputs);
  }

  instruction.visit([&]<class I>(const I& each) {
    if constexpr (OnHost<I>) return run_on_host(each, inputs, outputs);
    if constexpr (FastPath<I>) {
      if (!attachment_of(device).backend().supports(instruction))
        return decompose(each, inputs, outputs);
    }
    submit(device, instruction, inputs, outputs);
  });
}

}  // namespace

void launch_any(const Instruction& instruction, Operands inputs, Operands outputs) {
  if (needs_widening(instruction, inputs, outputs))
    return launch_widened(instruction, inputs, outputs);
  if (Interceptor* own = interceptor()) return own->launch(instruction, inputs, outputs);
  require_memory(inputs);
  require_memory(outputs);
  if (!device_of(outputs).is_cpu() || !device_of(inputs).is_cpu())
    return launch_on_device(instruction, inputs, outputs);
  instruction.visit([&](const auto& each) { run_on_cpu(each, inputs, outputs); });
}

}  // namespace spool::detail::kernels
