#pragma once

#include <cstdint>

namespace spool::detail::kernels {

/// How a profiler gets the devices' own times. While a thread's clock is read, each kernel that it
/// launches is timed on its device, waited for, and added to `seconds`.
struct DeviceClock {
  bool is_read = false;
  double seconds = 0;
};
inline constinit thread_local DeviceClock device_clock;

int64_t bytes_in_use_on_devices();

}  // namespace spool::detail::kernels
