#include <spool/core/detail/pointer_map.h>
#include <spool/core/graph/attributes.h>
#include <spool/core/graph/recorder.h>
#include <spool/core/kernels/launch.h>
#include <spool/onnx/detail/export/pending.h>

#include <algorithm>

namespace spool::detail::exporting {

Ref<Storage> Pending::make_storage(Device device, size_t bytes, DType dtype) {
  return made_.emplace_back(Made{Storage::make_late(device, bytes, dtype), device, dtype}).storage;
}

void Pending::add(const kernels::Instruction& instruction, kernels::Operands inputs,
                  kernels::Operands outputs) {
  graph::Step& step = steps_.emplace_back(graph::Step{instruction, {}, {}});
  for (const Array* input : inputs) step.inputs.push_back(*input);
  for (const Array* output : outputs) step.outputs.push_back(*output);
  graph::own_lists(step, nullptr);
}

std::vector<Storage*> Pending::kept() const {
  PointerMap<uint32_t> uses;
  for (const graph::Step& step : steps_)
    for_each_operand(step, [&](const Array& x) { ++uses.find_or_add(&x.storage(), 0); });
  std::vector<Storage*> found;
  for (const auto& [storage, device, dtype] : made_) {
    if (storage->owners() > uses.find_or_add(storage.get(), 0) + 1) found.push_back(storage.get());
  }
  return found;
}

void Pending::compute(const Storage& storage, bool for_writing, FunctionRef<void(int64_t)> spend) {
  PointerMap<bool> is_written;  // for each storage that the chosen steps use
  is_written.find_or_add(&storage, for_writing);
  const auto is_used = [&](const Array& x) { return is_written.find(&x.storage()) != nullptr; };
  const auto changes = [&](const Array& x) { return is_used(x) && *is_written.find(&x.storage()); };
  std::vector<size_t> chosen;  // the last one first
  int64_t elements = 0;
  for (size_t i = steps_.size(); i-- > 0;) {
    const graph::Step& step = steps_[i];
    if (std::ranges::none_of(step.outputs, is_used) && std::ranges::none_of(step.inputs, changes))
      continue;
    chosen.push_back(i);
    for (const Array& x : step.inputs) is_written.find_or_add(&x.storage(), false);
    for (const Array& x : step.outputs) {
      is_written.find_or_add(&x.storage(), true) = true;
      elements += x.numel();
    }
  }
  if (chosen.empty() && !storage.is_late()) return;
  spend(elements);

  const Interception none(nullptr);
  for (const auto& [made, device, dtype] : made_) {
    if (is_written.find(made.get())) graph::give_memory(*made, dtype, device);
  }
  for (size_t i = chosen.size(); i-- > 0;) {
    const graph::Step step =
        std::exchange(steps_[chosen[i]], {steps_[chosen[i]].instruction, {}, {}});
    SmallVector<const Array*, 8> pointers;
    for_each_operand(step, [&](const Array& x) { pointers.push_back(&x); });
    const kernels::Operands all(pointers.data(), pointers.size());
    kernels::launch_any(step.instruction, all.first(step.inputs.size()),
                        all.subspan(step.inputs.size()));
  }
}

}  // namespace spool::detail::exporting
