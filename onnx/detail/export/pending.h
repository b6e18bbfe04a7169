#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/graph/step.h>

namespace spool::detail::exporting {

/// Launches that run only if the host comes to need their results.
class Pending : Pinned {
 public:
  void clear() { steps_.clear(), made_.clear(); }

  /// It gets memory when a launch that fills it runs.
  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype);
  void add(const kernels::Instruction& instruction, kernels::Operands inputs,
           kernels::Operands outputs);
  /// Those of its storages that something else holds.
  std::vector<Storage*> kept() const;

  /// Runs what the storage's values need, and before the host writes to it, also what reads it.
  /// First it calls `spend` with the count of elements that this will make.
  void compute(const Storage& storage, bool for_writing, FunctionRef<void(int64_t)> spend);

 private:
  struct Made {
    Ref<Storage> storage;
    Device device;
    DType dtype;
  };

  std::vector<Made> made_;
  std::vector<graph::Step> steps_;
};

}  // namespace spool::detail::exporting
