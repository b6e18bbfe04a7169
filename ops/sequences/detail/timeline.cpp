#include <spool/ops/sequences/detail/timeline.h>
#include <spool/ops/shapes/views.h>

#include <algorithm>
#include <numeric>

namespace spool::detail {

Timeline::Timeline(const Tensor& x, bool both_ways) : lod_(x.lod()) {
  if (!lod_.empty()) {
    order_sequences(both_ways);
    return;
  }
  time_ = x.size(0);
  batch_ = x.size(1);
  SmallVector<int64_t, 4> steps = {0};
  for (int64_t t = 1; t <= time_ && batch_ > 0; ++t) steps.push_back(t * batch_);
  steps_ = with_last_level({}, steps);
}

void Timeline::order_sequences(bool both_ways) {
  const std::span<const int64_t> offsets = lod_.level(-1);
  const auto length = [&](int64_t i) { return offsets[i + 1] - offsets[i]; };
  batch_ = lod_.sequences();
  Picks order(batch_);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-length(i), i); });
  time_ = order.empty() ? 0 : length(order[0]);

  SmallVector<int64_t, 4> steps = {0};
  Picks forwards;
  Picks backwards;
  for (int64_t t = 0; t < time_; ++t) {
    for (const int64_t i : order) {
      if (length(i) <= t) break;
      forwards.push_back(offsets[i] + t);
      if (both_ways) backwards.push_back(offsets[i + 1] - 1 - t);
    }
    steps.push_back(std::ssize(forwards));
  }
  steps_ = with_last_level({}, steps);
  longest_first_ = std::move(order);
  rows_ = {std::move(forwards), std::move(backwards)};
}

Tensor Timeline::to_steps(const Tensor& x, bool reversed) const {
  if (!lod_.empty()) return pick_rows(x, rows_[reversed ? 1 : 0]);
  return flatten(reversed ? flip(x, 0) : x, 0, 1);
}

Tensor Timeline::from_steps(const Tensor& rows, bool reversed) const {
  if (!lod_.empty()) return pick_rows(rows, undo_picks(rows_[reversed ? 1 : 0], lod_.rows()), lod_);
  const Tensor x = reshape(rows, {time_, batch_, rows.size(1)});
  return reversed ? flip(x, 0) : x;
}

Tensor Timeline::sort(const Tensor& state) const {
  return lod_.empty() ? state : pick_rows(state, longest_first_);
}

Tensor Timeline::unsort(const Tensor& state) const {
  return lod_.empty() ? state : pick_rows(state, undo_picks(longest_first_, batch_));
}

}  // namespace spool::detail
