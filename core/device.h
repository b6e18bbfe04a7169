#pragma once

#include <spool/core/base/formatter.h>
#include <spool/core/base/pinned.h>
#include <spool/core/system/memory.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

namespace detail {
/// A device's place in the process's list of them. The CPU's is 0.
enum class DeviceId : uint8_t {};
}  // namespace detail

/// Where a tensor's elements lie, and its ops run. `to(x, device)` copies a tensor there.
class Device {
 public:
  /// The CPU.
  Device() = default;
  /// "cpu", "cuda", "cuda:1", "opencl", "opencl:1", or "gpu" for the best real GPU that is there.
  /// One that is not there is refused with a DeviceError: the reason, and those that are.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name ? name : "")) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  bool operator==(const Device&) const = default;
  bool is_cpu() const { return id_ == detail::DeviceId(); }

  // For the library's own use.
  constexpr explicit Device(detail::DeviceId id) : id_(id) {}
  detail::DeviceId id() const { return id_; }

 private:
  detail::DeviceId id_{};
};

/// "cpu", "cuda:0" or "opencl:1".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);
/// The name with the hardware behind it, for a log: "cuda:0 (NVIDIA H100 80GB HBM3)".
std::string describe(Device device);

/// The CPU, then what CUDA and OpenCL find.
std::vector<Device> devices();
/// False for the CPU, and for an OpenCL device that runs on it.
bool is_gpu(Device device);
/// Some GPUs have none, and refuse such a tensor with a DTypeError.
bool has_float64(Device device);

/// Where factories, new modules and the file readers put tensors: the innermost UseDevice of this
/// thread, else the environment's SPOOL_DEVICE, else the CPU. Inside an Operator's forward and
/// backward and an optimizer's update, it is the operands' device.
Device default_device();

namespace detail {
/// The id of the innermost UseDevice of this thread, or -1.
extern constinit thread_local int16_t chosen_device;
}  // namespace detail

/// While this lives, the device is the calling thread's default.
class UseDevice : detail::Pinned {
 public:
  [[nodiscard]] explicit UseDevice(Device device) : previous_(detail::chosen_device) {
    detail::chosen_device = static_cast<int16_t>(device.id());
  }
  ~UseDevice() { detail::chosen_device = previous_; }

 private:
  int16_t previous_;
};

/// Waits for the work that is queued on every device, and throws the error of a check that failed
/// there. Reading a tensor's elements does the same for its own device.
void synchronize();

/// What the process has asked of its devices so far, the CPU aside.
struct DeviceCounts {
  int64_t launches;  ///< of kernels and library products
  int64_t uploads, downloads;
};
DeviceCounts device_counts();

MemoryUse memory_use(Device device);
void reset_peak_memory(Device device);
void release_cached_memory(Device device);

/// Lets float32 products on NVIDIA GPUs round their factors to TF32's 11 bits. Off at first.
void set_tf32(bool allowed);

}  // namespace spool

template <>
struct fmt::formatter<spool::Device> : spool::detail::Formatter<spool::Device> {};
