#pragma once

#include <spool/core/kernels/instruction.h>

#include <memory>
#include <string>
#include <vector>

/// Lists of instructions: recording them, making them better, running them again, and batching
/// them.
namespace spool::detail::graph {

using kernels::Instruction;
using kernels::Operands;

/// What a storage is to a list of steps.
enum class Role : uint8_t {
  outside,  ///< it was there before them
  local,    ///< made by the steps
  kept,     ///< made by the steps, and wanted after them
};

/// Stands for a storage. It has that one's memory only while a program runs.
class Slot final : public Storage {
 public:
  Slot(uint32_t number, Role its_role, size_t bytes, Device its_device, DType its_dtype)
      : Storage(nullptr, bytes, false, false),
        index(number),
        home(number),
        role(its_role),
        device(its_device),
        dtype(its_dtype) {}

  void point_at(std::byte* memory) {
    if (memory == data()) return;
    Storage::point_at(memory);
    for (const auto& [address, offset] : addresses) *address = memory + offset;
  }
  bool is_outside() const { return role == Role::outside; }

  uint32_t index;  ///< in its own list
  uint32_t home;   ///< in the Recording
  Role role;
  Device device;
  DType dtype;
  /// The arguments of bound calls that point into it, each with its offset.
  SmallVector<std::pair<std::byte**, int64_t>, 1> addresses;

 private:
  void dispose() override { delete this; }
};

inline Slot& slot_of(const Array& array) { return static_cast<Slot&>(array.storage()); }

/// Whether an array on a slot that is not outside shows each of its elements once.
inline bool fills_slot(const Array& array) {
  return array.numel() * size_of(array.dtype()) == static_cast<int64_t>(array.storage().bytes()) &&
         array.is_dense();
}

/// Whether both show the same places of their storages, in the same shape.
inline bool lie_alike(const Array& a, const Array& b) {
  if (a.offset() != b.offset() || a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

/// One launch that has been put off. Its operands lie on Slots.
struct Step {
  Instruction instruction;
  SmallVector<Array, 3> inputs;
  SmallVector<Array, 1> outputs;
  std::shared_ptr<const void> lists = {};  ///< owns what the instruction's span shows
  size_t origin = 0;                       ///< its place among all that were recorded
  bool exact = false;                      ///< it has to give the bits that it gives alone
};

/// Visits the inputs and then the outputs of a Step, const or not.
void for_each_operand(auto& step, const auto& visit) {
  for (auto& input : step.inputs) visit(input);
  for (auto& output : step.outputs) visit(output);
}

/// The storage that a Slot stands for, in which the Slot's first byte lies at `shift`.
struct Home {
  Ref<Storage> storage;
  int64_t shift = 0;
};

}  // namespace spool::detail::graph
