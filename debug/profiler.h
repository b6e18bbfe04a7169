#pragma once

#include <spool/core/base/formatter.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace spool {

namespace detail {
class ProfileLog;
}

struct ProfilerOptions {
  /// The trace holds the first so many calls, at 40 bytes each. The table counts them all.
  int64_t trace_calls = 1'000'000;
};

/// What the calls of one Operator cost. An optimizer's steps count as its forward.
struct OpProfile {
  struct Cost {
    int64_t calls = 0;
    double seconds = 0;
    int64_t bytes = 0;  ///< of the tensors that were made, whether kept or not
    double device_seconds =
        0;  ///< of `seconds`, what its kernels took by their devices' own clocks
  };

  std::string name;
  Cost forward;
  Cost backward;  ///< with the summing of its gradients, and their hooks
};

/// Times the ops of its thread, from its making until stop(). They run as they would without it.
/// fmt and streams print it as a table.
///
/// What an Operator runs inside itself counts as its own, except for the ops of a backward pass
/// that creates a graph. On a device it waits for each kernel, to have that timed there.
class Profiler : detail::Pinned {
 public:
  [[nodiscard]] Profiler();
  [[nodiscard]] explicit Profiler(ProfilerOptions options);
  ~Profiler();

  void stop();

  /// The slowest first.
  std::vector<OpProfile> ops() const;
  /// The time that it has run for, inside ops and between them.
  double seconds() const;
  /// The most memory in use at the end of a call, on the CPU and the devices together.
  int64_t peak_bytes() const;

  /// Writes each call, and the memory in use, in the Trace Event JSON format that Perfetto opens.
  void save_trace(const std::string& path) const;

 private:
  friend std::string to_string(const Profiler& profiler);

  std::shared_ptr<detail::ProfileLog> log_;
};

std::string to_string(const Profiler& profiler);
std::ostream& operator<<(std::ostream& stream, const Profiler& profiler);

}  // namespace spool

template <>
struct fmt::formatter<spool::Profiler> : spool::detail::Formatter<spool::Profiler> {};
