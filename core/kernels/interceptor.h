#pragma once

#include <spool/core/detail/interception.h>
#include <spool/core/kernels/instruction.h>

namespace spool::detail::kernels {

/// Stands between a thread's ops and the back ends, and sees all that they do to elements.
/// compile() records through one, and vmap() batches through one.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() = default;

  /// For each new Array.
  virtual Ref<Storage> make_storage(Device device, size_t bytes, DType dtype) = 0;
  virtual void launch(const Instruction& instruction, Operands inputs, Operands outputs) = 0;
  /// Comes before code other than a kernel touches the elements.
  virtual void reach(const Array& array, Access access) = 0;
  /// Comes before work is shared out to other threads, which may touch any elements.
  virtual void reach_all() = 0;
  virtual void note_unrepeatable(std::string_view deed) = 0;
};

}  // namespace spool::detail::kernels
