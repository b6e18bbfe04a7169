#pragma once

#include <spool/core/shape.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace spool {

/// One axis or a list of them. Negative ones count from the end; an empty list is no axis.
class Axes {
 public:
  Axes(detail::Integer auto axis) { axes_.push_back(detail::Size(axis).value); }
  Axes(std::initializer_list<detail::Size> axes) {
    for (const detail::Size axis : axes) axes_.push_back(axis.value);
  }
  Axes(const std::vector<int>& axes) { axes_.append(axes); }
  Axes(std::same_as<bool> auto) = delete;   // sum(x, true)
  Axes(std::floating_point auto) = delete;  // max(x, 0.0), where maximum was meant

  /// 0, 1, ... up to `rank`.
  static Axes all(int rank);

  size_t size() const { return axes_.size(); }
  const int64_t* begin() const { return axes_.begin(); }
  const int64_t* end() const { return axes_.end(); }

 private:
  detail::Extents axes_;
};

namespace detail {

/// `axis` as a number from 0 up to `rank`, or a ShapeError in the name of `op`.
int resolve_axis(std::string_view op, int64_t axis, int rank);

/// Distinct axes of a known rank.
class AxisSet {
 public:
  AxisSet() = default;
  /// Refuses an axis that is out of range or repeated.
  AxisSet(std::string_view op, const Axes& axes, int rank);

  bool contains(int axis) const { return ((bits_ >> axis) & 1U) != 0; }

  /// `shape` with these axes set to 1, or taken out.
  Shape collapse(Shape shape) const;
  Shape remove(const Shape& shape) const;

 private:
  uint64_t bits_ = 0;
};

}  // namespace detail
}  // namespace spool
