#pragma once

#include <spool/core/system/detail/process.h>

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace spool::detail {

/// One stretch of training: a bar that redraws on a terminal, and just its last line in a pipe.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t steps, bool with_bar = true)
      : label_(std::move(label)), steps_(steps), terminal_(with_bar && output_is_terminal()) {}

  void step(double loss) {
    total_loss_ += loss;
    ++done_;
    if (!terminal_ || seconds() < next_draw_) return;
    next_draw_ = seconds() + 0.05;
    constexpr int64_t width = 30;
    const int64_t filled = std::min(width, width * done_ / steps_);
    fmt::print("\r{}  [{:=<{}}{:<{}}] {}/{}  loss {:.4f}\x1b[K", label_, "", filled, "",
               width - filled, done_, steps_, mean_loss());
    std::fflush(stdout);
  }

  /// Replaces the bar with the mean loss, the time, and whatever else there is to say.
  void finish(const std::string& remark = "") const {
    fmt::print("{}{}  loss {:.4f}  {:.1f} s{}{}\n", terminal_ ? "\r\x1b[K" : "", label_,
               mean_loss(), seconds(), remark.empty() ? "" : "  ", remark);
    std::fflush(stdout);
  }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double mean_loss() const { return done_ == 0 ? 0 : total_loss_ / static_cast<double>(done_); }

  std::string label_;
  int64_t steps_;
  int64_t done_ = 0;
  double total_loss_ = 0;
  double next_draw_ = 0;
  bool terminal_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace spool::detail
