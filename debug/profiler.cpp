#include <spool/debug/detail/profile_log.h>
#include <spool/debug/detail/text_file.h>
#include <spool/debug/profiler.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ostream>

namespace spool {
namespace {

double seconds_of(const OpProfile& op) { return op.forward.seconds + op.backward.seconds; }

double in_mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

std::string cost_columns(const OpProfile::Cost& cost, bool with_device) {
  if (cost.calls == 0) return std::string(with_device ? 41 : 30, ' ');
  return fmt::format("{:>9}{:>11.3f}{}{:>10.2f}", cost.calls, cost.seconds * 1e3,
                     with_device ? fmt::format("{:>11.3f}", cost.device_seconds * 1e3) : "",
                     in_mebibytes(cost.bytes));
}

// A user's Operator may have any name, and it must stay within its cell.
std::string without_controls(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

Profiler::Profiler() : Profiler(ProfilerOptions()) {}

Profiler::Profiler(ProfilerOptions options) {
  if (options.trace_calls < 0)
    throw ValueError("Profiler: trace_calls is {}; it must not be negative", options.trace_calls);
  log_ = std::make_shared<detail::ProfileLog>(options.trace_calls);
}

Profiler::~Profiler() = default;

void Profiler::stop() { log_->stop(); }

std::vector<OpProfile> Profiler::ops() const {
  std::vector<OpProfile> all;
  all.reserve(log_->ops.size());
  for (const auto& [name, op] : log_->ops) all.push_back(op);
  std::ranges::sort(all, std::greater(), seconds_of);
  return all;
}

double Profiler::seconds() const { return static_cast<double>(log_->now()) / 1e9; }

int64_t Profiler::peak_bytes() const { return log_->peak_bytes; }

void Profiler::save_trace(const std::string& path) const {
  constexpr std::array phases = {"forward", "backward", "update"};
  const auto micros = [](int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; };

  std::string text = R"({"traceEvents":[
{"ph":"M","pid":1,"name":"process_name","args":{"name":"spool"}})";
  for (const auto& [op, phase, start, duration, bytes] : log_->trace) {
    const nlohmann::json name =
        phase == detail::Phase::backward ? op->name + " backward" : op->name;
    text += fmt::format(R"(,
{{"ph":"X","pid":1,"tid":1,"name":{},"cat":"{}","ts":{:.3f},"dur":{:.3f}}},
{{"ph":"C","pid":1,"name":"memory","ts":{:.3f},"args":{{"bytes":{}}}}})",
                        name.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                        phases[static_cast<size_t>(phase)], micros(start), micros(duration),
                        micros(start + duration), bytes);
  }
  detail::write_text("save_trace", path, text += "\n]}\n");
}

std::string to_string(const Profiler& profiler) {
  const double total = profiler.seconds();
  const std::vector<OpProfile> ops = profiler.ops();
  size_t width = 8;
  for (const OpProfile& op : ops) width = std::max(width, without_controls(op.name).size());

  const bool with_device = std::ranges::any_of(ops, [](const OpProfile& op) {
    return op.forward.device_seconds + op.backward.device_seconds > 0;
  });
  const std::string heads =
      fmt::format("{:>9}{:>11}{}{:>10}", "calls", "ms", with_device ? "  device ms" : "", "MiB");
  std::string text =
      fmt::format("{0:{1}}{0:8}{2:>{4}}{3:>{4}}\n", "", width, "forward", "backward", heads.size());
  text += fmt::format("{0:{1}}{2:>8}{3}{3}\n", "Operator", width, "share", heads);
  double between = total;
  for (const OpProfile& op : ops) {
    between -= seconds_of(op);
    text += fmt::format("{:{}}{:>7.1f}%{}", without_controls(op.name), width,
                        100 * seconds_of(op) / total, cost_columns(op.forward, with_device));
    text += op.backward.calls > 0 ? cost_columns(op.backward, with_device) + "\n" : "\n";
  }
  text +=
      fmt::format("{:.3f} ms in all, {:.3f} of them between ops. At most {:.2f} MiB were in use.",
                  total * 1e3, between * 1e3, in_mebibytes(profiler.peak_bytes()));
  if (const detail::ProfileLog& log = *profiler.log_; std::ssize(log.trace) < log.calls)
    text += fmt::format("\nThe trace holds the first {} of {} calls.", log.trace.size(), log.calls);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Profiler& profiler) {
  return stream << to_string(profiler);
}

}  // namespace spool
