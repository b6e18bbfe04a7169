#pragma once

#include <spool/core/base/formatter.h>
#include <spool/core/dtype.h>
#include <spool/core/small_vector.h>

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace spool {

inline constexpr int max_rank = 32;

namespace detail {

/// One number for each axis.
using Extents = SmallVector<int64_t, 4>;

[[noreturn]] void refuse_size(uint64_t size);

/// Any integer as a size, so that {v.size(), 3} needs no cast.
struct Size {
  template <Integer T>
  Size(T size) : value(static_cast<int64_t>(size)) {
    if (std::is_unsigned_v<T> && value < 0) refuse_size(static_cast<uint64_t>(size));
  }
  int64_t value;
};

}  // namespace detail

/// The sizes of a tensor's axes, at most `max_rank` of them. Negative axes count from the end.
class Shape {
 public:
  using value_type = int64_t;

  Shape() = default;
  Shape(std::initializer_list<detail::Size> sizes) { assign(sizes); }
  Shape(const std::vector<int64_t>& sizes);
  template <detail::Integer T>
  Shape(const std::vector<T>& sizes) {
    assign(sizes);
  }
  template <std::input_iterator Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  int rank() const { return static_cast<int>(sizes_.size()); }
  size_t size() const { return sizes_.size(); }
  bool empty() const { return sizes_.empty(); }
  const int64_t* begin() const { return sizes_.begin(); }
  const int64_t* end() const { return sizes_.end(); }
  int64_t operator[](int axis) const { return sizes_[position(axis)]; }
  int64_t& operator[](int axis) { return sizes_[position(axis)]; }
  bool operator==(const Shape&) const = default;

  /// The count of elements. Refuses a negative size, and a product past 64 bits.
  int64_t numel() const;

  void push_back(int64_t size) {
    if (rank() == max_rank) refuse_rank();
    sizes_.push_back(size);
  }

  /// Copies with one axis resized, added (at 0 to rank) or removed.
  Shape with_size(int axis, int64_t size) const;
  Shape with_axis(int axis, int64_t size) const;
  Shape without_axis(int axis) const;

  /// The axes from `first` up to `last`, with 0 <= first <= last <= rank.
  Shape between(int first, int last) const;

 private:
  void assign(const auto& sizes) {
    for (const detail::Size size : sizes) push_back(size.value);
  }

  size_t position(int axis) const {
    if (axis < -rank() || axis >= rank()) refuse_axis(axis);
    return static_cast<size_t>(axis < 0 ? axis + rank() : axis);
  }

  [[noreturn]] void refuse_axis(int axis) const;
  [[noreturn]] static void refuse_rank();

  detail::Extents sizes_;
};

namespace detail {
/// The position, one index for each axis, of the element that is number `index` in row-major order.
Shape unravel(int64_t index, const Shape& shape);
/// `shape`, with other axes in place of `count` of its own.
Shape spliced(const Shape& shape, int axis, int count, const Shape& others);
}  // namespace detail

/// "[2, 3]"
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace spool

template <>
struct fmt::formatter<spool::Shape> : spool::detail::Formatter<spool::Shape> {};
