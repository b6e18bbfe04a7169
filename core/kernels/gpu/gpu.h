#pragma once

#include <spool/core/kernels/gpu/driver.h>
#include <spool/core/kernels/gpu/source.h>

#include <map>

namespace spool::detail::kernels::gpu {

/// The back end for CUDA and OpenCL alike. Its instructions are in run.h.
class Gpu final : public Backend {
 public:
  Gpu(std::unique_ptr<Driver> driver, bool has_float64);

  DeviceMemory& memory() override { return *driver_; }
  bool supports(const Instruction& instruction) const override;
  void run(const Instruction& instruction, Operands inputs, Operands outputs) override;
  void run_as_one(FunctionRef<void()> enqueue) override { driver_->run_as_one(enqueue); }
  void wait() override;

  void launch(const Variant& variant, int64_t groups, std::span<const Argument> arguments);
  void multiply(const BlasProduct& product);

  /// The floating type for sums that want more than float32.
  DType widest() const { return has_float64_ ? DType::f64 : DType::f32; }

  /// Two int64: the number of the first Check that failed since the last wait, or 0, and the value
  /// that failed it.
  Buffer fault() const { return fault_; }
  /// The number by which a kernel reports that this has failed.
  int64_t enlist(const Check& check);

 private:
  struct Pending {
    Check check;
    uint64_t thread;
    int64_t value = 0;  // that failed it
  };

  void tell_thread();
  void clear_fault();
  void submit(FunctionRef<void()> enqueue);
  void with_room(FunctionRef<void()> call) const;

  std::unique_ptr<Driver> driver_;
  Device device_;  // known from the first instruction on
  bool has_float64_;
  Buffer fault_;
  std::vector<Pending> checks_;  // since the last wait, each once
  std::vector<Pending> untold_;  // failures that a thread other than their own has waited for
  std::map<Variant, Kernel> kernels_;
};

}  // namespace spool::detail::kernels::gpu
