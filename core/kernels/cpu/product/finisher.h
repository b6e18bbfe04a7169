#pragma once

#include <spool/core/kernels/cpu/loop/binder.h>
#include <spool/core/kernels/fast_paths/finished.h>

namespace spool::detail::kernels::cpu {

/// Runs the stages of a Finished on parts of its result.
class Finisher {
 public:
  Finisher(const Finished& instruction, Operands inputs, const Array& out);

  /// On the block that starts at the element `first`, on the calling thread.
  void finish(const void* first, int64_t rows, int64_t columns, Binder* binder = nullptr) const;
  /// For a kernel that has no part ready before its end.
  void finish_all() const;

 private:
  struct Stage {
    explicit Stage(SlabKernel its_kernel) : kernel(its_kernel) {}

    SlabKernel kernel;
    SmallVector<Plane, 4> planes;
  };

  void join_stages(const Finished& instruction, DType dtype);

  std::byte* data_;
  int64_t rows_, columns_, width_;
  SmallVector<Stage, 6> stages_;
};

// The two products. `finisher` may be null.
void run(const Matmul& instruction, Operands inputs, const Array& out, const Finisher* finisher);
void run(const Convolution& instruction, Operands inputs, const Array& out,
         const Finisher* finisher);

}  // namespace spool::detail::kernels::cpu
