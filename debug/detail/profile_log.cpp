#include <spool/core/kernels/device_clock.h>
#include <spool/debug/detail/profile_log.h>

#include <algorithm>

namespace spool::detail {

ProfileLog::ProfileLog(int64_t trace_calls) : Observer(false), trace_calls_(trace_calls) {}

int64_t ProfileLog::now() const {
  return stopped_at_ ? *stopped_at_ : std::chrono::nanoseconds(Clock::now() - origin_).count();
}

void ProfileLog::begin(std::string_view name, Phase phase) {
  auto entry = ops.find(name);
  if (entry == ops.end()) entry = ops.emplace(name, OpProfile{std::string(name), {}, {}}).first;
  OpProfile& op = entry->second;
  OpProfile::Cost& cost = phase == Phase::backward ? op.backward : op.forward;
  ++cost.calls;
  Call* traced = calls++ < trace_calls_ ? &trace.emplace_back(Call{&op, phase, 0, 0, 0}) : nullptr;
  open_.push_back({&cost, traced, now(), array_bytes_made(), kernels::device_clock.seconds});
  if (traced) traced->start = open_.back().start;
}

void ProfileLog::end() noexcept {
  if (open_.empty()) return;  // it began before the profiler did
  const Open call = open_.back();
  open_.pop_back();
  const int64_t duration = now() - call.start;
  const auto bytes = static_cast<int64_t>(array_bytes_made() - call.bytes_before);
  call.cost->seconds += static_cast<double>(duration - call.inner_time) / 1e9;
  call.cost->bytes += bytes - call.inner_bytes;
  const double on_device = kernels::device_clock.seconds - call.device_before;
  call.cost->device_seconds += on_device - call.inner_device;
  if (!open_.empty()) {
    open_.back().inner_device += on_device;
    open_.back().inner_time += duration;
    open_.back().inner_bytes += bytes;
  }

  const int64_t in_use = memory_use().in_use + kernels::bytes_in_use_on_devices();
  peak_bytes = std::max(peak_bytes, in_use);
  if (!call.traced) return;
  call.traced->duration = duration;
  call.traced->bytes_in_use = in_use;
}

void ProfileLog::stop() {
  leave();
  while (!open_.empty()) end();
  stopped_at_ = now();
}

}  // namespace spool::detail
