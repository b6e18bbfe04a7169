#include <spool/core/detail/float16.h>
#include <spool/core/graph/attributes.h>
#include <spool/core/graph/difference.h>

#include <fmt/format.h>

#include <cstring>

namespace spool::detail::graph {
namespace {

// The first element in which two constants of one size differ.
std::string describe_change(const Storage& before, const Storage& after, DType dtype) {
  const std::byte* first =
      std::mismatch(before.data(), before.data() + before.bytes(), after.data()).first;
  const int64_t index = (first - before.data()) / size_of(dtype);
  return dispatch_stored(dtype, [&]<class T>() {
    const auto at = [&](const Storage& values) {
      return +as_number(reinterpret_cast<const T*>(values.data())[index]);
    };
    return fmt::format("the number {} has become {}", at(before), at(after));
  });
}

std::string compare_operands(const Trace& earlier, const Array& before, const Trace& trace,
                             const Array& after) {
  const Slot& old = slot_of(before);
  const Slot& slot = slot_of(after);
  const Storage* old_home = earlier.homes[old.index].storage.get();
  const Storage* home = trace.homes[slot.index].storage.get();
  if (!lie_alike(before, after) || before.device() != after.device()) {
    return fmt::format("it uses {} {} in place of {} {}{}", after.dtype(), after.shape(),
                       before.dtype(), before.shape(),
                       before.shape() == after.shape() ? ", or another part of a tensor" : "");
  }
  const bool same_kind = old.role == slot.role && old.bytes() == slot.bytes();
  if (same_kind && slot.role == Role::constant &&
      std::memcmp(old_home->data(), home->data(), slot.bytes()) != 0)
    return describe_change(*old_home, *home, after.dtype());
  if (same_kind && old.index == slot.index && (slot.role != Role::captured || old_home == home))
    return "";
  return fmt::format("it uses another tensor of shape {}", after.shape());
}

}  // namespace

std::string find_difference(const Trace& earlier, const Trace& trace, size_t index) {
  if (index >= earlier.steps.size()) return "it runs more ops";
  if (index >= trace.steps.size()) return "it runs fewer ops";
  const Step& before = earlier.steps[index];
  const Step& after = trace.steps[index];
  if (words_of(before.instruction) != words_of(after.instruction) || before.exact != after.exact ||
      before.inputs.size() != after.inputs.size() ||
      before.outputs.size() != after.outputs.size()) {
    const std::string old_name = name_of(before.instruction);
    const std::string name = name_of(after.instruction);
    return name == old_name ? fmt::format("a setting or the LoD of {} has changed", name)
                            : fmt::format("it runs {} in place of {}", name, old_name);
  }
  std::string found;
  for (size_t i = 0; found.empty() && i < after.inputs.size(); ++i)
    found = compare_operands(earlier, before.inputs[i], trace, after.inputs[i]);
  for (size_t i = 0; found.empty() && i < after.outputs.size(); ++i)
    found = compare_operands(earlier, before.outputs[i], trace, after.outputs[i]);
  return found;
}

}  // namespace spool::detail::graph
