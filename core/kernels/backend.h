#pragma once

// What a device other than the CPU has to give.
#include <spool/core/kernels/instruction.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace spool::detail::kernels {

/// A block of a device's memory, by its driver's handle.
using Buffer = void*;

/// Transfers take their turn among the queued work. Both are done with the host's memory when they
/// return.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  /// Null if there is no room.
  virtual Buffer allocate(size_t bytes) = 0;
  /// Queued work may still use it.
  virtual void release(Buffer buffer) = 0;
  virtual void upload(Buffer to, size_t offset, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, Buffer from, size_t offset) = 0;
};

/// It runs its work in order, and is called by one thread at a time.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual DeviceMemory& memory() = 0;
  /// Asked of fast paths only.
  virtual bool supports(const Instruction& instruction) const = 0;
  /// Some output has elements. An input of Copy or Map may be a single number on the CPU.
  virtual void run(const Instruction& instruction, Operands inputs, Operands outputs) = 0;
  /// Hands over the work that `enqueue` runs in as few pieces as the device allows.
  virtual void run_as_one(FunctionRef<void()> enqueue) { enqueue(); }
  /// Returns when all the work is done. Throws for a Check that has failed since the last call.
  virtual void wait() = 0;
};

/// A device that a driver has found, and has not opened yet.
struct DeviceOffer {
  std::string hardware;
  bool is_gpu;
  bool has_float64;
  std::function<std::unique_ptr<Backend>()> open;
};

// These throw a DeviceError with the reason where the driver itself is missing.
std::vector<DeviceOffer> find_cuda_devices();
std::vector<DeviceOffer> find_opencl_devices();

inline constinit std::atomic<bool> tf32_allowed = false;

/// Adds a device to the process's list, for good.
Device attach(std::string name, DeviceOffer offer);

/// The block behind an array on a device. The array starts offset() bytes into it.
Buffer buffer_of(const Array& array);

struct DeviceTraffic {
  std::atomic<int64_t> launches, uploads, downloads;
};
inline constinit DeviceTraffic device_traffic;

}  // namespace spool::detail::kernels
