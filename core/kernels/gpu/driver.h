#pragma once

#include <spool/core/kernels/backend.h>

#include <vector>

namespace spool::detail::kernels::gpu {

/// The threads in every group of every kernel.
inline constexpr int64_t group_size = 256;

/// A stack of column-major matrices, as BLAS takes them. All counts are in elements.
struct BlasMatrix {
  Buffer buffer;
  int64_t offset;
  int64_t leading;  ///< from one column to the next
  int64_t step;     ///< from one matrix to the next; 0 only for a factor that all share
  bool transposed;
};

/// c = a b, or with `adds`, c += a b, for `count` matrices. Every size is at least 1, and those and
/// the leading sizes fit into 31 bits. c is never transposed.
struct BlasProduct {
  DType dtype;
  int64_t m, n, k, count;
  BlasMatrix a, b, c;
  bool adds;
};

using Kernel = void*;
/// The bytes of one of a kernel's parameters.
using Argument = std::span<const std::byte>;

/// All that differs between CUDA and OpenCL. It has one queue, is called by one thread at a time,
/// and throws a DeviceError where a call fails.
class Driver : public DeviceMemory {
 public:
  /// All that a compiled kernel depends on, besides its source.
  virtual std::string identity() const = 0;
  virtual std::string compile(const std::string& source) = 0;
  virtual Kernel load(const std::string& binary, const std::string& name) = 0;

  virtual void launch(Kernel kernel, int64_t groups, std::span<const Argument> arguments) = 0;
  virtual void multiply(const BlasProduct& product) = 0;
  /// May hold back what `enqueue` queues, to hand it over at once.
  virtual void run_as_one(FunctionRef<void()> enqueue) { enqueue(); }
  virtual void wait() = 0;
  /// Waits for what `enqueue` queues, and returns the seconds that it took on the device.
  virtual double time(FunctionRef<void()> enqueue) = 0;
};

/// The back end on a driver.
std::unique_ptr<Backend> make_backend(std::unique_ptr<Driver> driver, bool has_float64);

}  // namespace spool::detail::kernels::gpu
