// How every C++ side of the benchmark is timed.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

/// The microseconds of each call, for about `seconds` and at least three calls. The calls of a
/// further quarter of that time come first and are not counted: they fill the caches.
inline std::vector<double> time_calls(const std::function<void()>& run, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto time_for = [&](double span, size_t least) {
    std::vector<double> times;
    for (double total = 0; total < span * 1e6 || times.size() < least; total += times.back()) {
      const Clock::time_point start = Clock::now();
      run();
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    }
    return times;
  };
  time_for(seconds / 4, 1);
  return time_for(seconds, 3);
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace bench
