#pragma once

#include <spool/autograd/observer.h>
#include <spool/debug/profiler.h>

#include <chrono>
#include <deque>
#include <map>
#include <optional>

namespace spool::detail {

/// What a Profiler has seen. Times are in nanoseconds since it began.
class ProfileLog final : public Observer {
 public:
  struct Call {
    const OpProfile* op;
    Phase phase;
    int64_t start, duration;
    int64_t bytes_in_use;
  };

  explicit ProfileLog(int64_t trace_calls);
  ~ProfileLog() override { leave(); }

  void begin(std::string_view name, Phase phase) override;
  void end() noexcept override;
  void stop();
  int64_t now() const;

  std::map<std::string, OpProfile, std::less<>> ops;
  std::deque<Call> trace;  ///< in the order of their beginning
  int64_t calls = 0;
  int64_t peak_bytes = 0;

 private:
  using Clock = std::chrono::steady_clock;

  // A call that has not ended. It is not charged for the calls inside it.
  struct Open {
    OpProfile::Cost* cost;
    Call* traced;
    int64_t start;
    uint64_t bytes_before;
    double device_before;
    double inner_device = 0;
    int64_t inner_time = 0;
    int64_t inner_bytes = 0;
  };

  int64_t trace_calls_;
  Clock::time_point origin_ = Clock::now();
  std::optional<int64_t> stopped_at_;
  std::vector<Open> open_;
};

}  // namespace spool::detail
