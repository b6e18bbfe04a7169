#pragma once

#include <spool/ops/elementwise/operand.h>

#include <initializer_list>
#include <optional>
#include <span>

namespace spool {

namespace detail {
class Selection;
}

/// Python's start:stop:step. The bounds are clipped, and a negative one counts from the end.
struct Slice {
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;
};

struct NewAxis {};
/// Adds an axis of size 1, like Python's None.
inline constexpr NewAxis new_axis;

struct Ellipsis {};
/// Stands for all the axes that the other subscripts leave, like Python's `...`.
inline constexpr Ellipsis ellipsis;

/// One entry of `x[{...}]`, by NumPy's rules. Negative indices count from the end.
///
/// Integers and Slices of positive step give a view. Anything else gives a copy, though
/// `x[ids] = values` and `x[ids] += values` write into x. A boolean tensor covers as many axes as
/// it has, and stands for the list of its true places. The tensors broadcast together, and their
/// shape takes the place of their axes. It comes first if a Slice, an ellipsis or a new axis parts
/// them, from each other or from an integer.
class Subscript {
 public:
  Subscript(detail::Integer auto index) : kind_(Kind::index), index_(detail::Size(index).value) {}
  Subscript(const Slice& slice) : kind_(Kind::slice), slice_(slice) {}
  Subscript(NewAxis /*tag*/) : kind_(Kind::added) {}
  Subscript(Ellipsis /*tag*/) : kind_(Kind::rest) {}
  Subscript(Tensor ids_or_mask) : kind_(Kind::tensor), tensor_(std::move(ids_or_mask)) {}

 private:
  friend class detail::Selection;
  enum class Kind : uint8_t { index, slice, added, rest, tensor };

  Kind kind_;
  int64_t index_ = 0;
  Slice slice_;
  Tensor tensor_;
};

/// What stands between the brackets: one Subscript, several in braces, or a span of them. Like a
/// string_view, it is meant for a parameter.
class Subscripts {
 public:
  Subscripts() = default;
  Subscripts(std::initializer_list<Subscript> list) : list_(list.begin(), list.size()) {}
  template <std::convertible_to<Subscript> One>
  Subscripts(const One& one) : one_(one) {}
  template <std::convertible_to<std::span<const Subscript>> List>
  Subscripts(const List& list) : list_(list) {}

 private:
  friend class Tensor;
  std::span<const Subscript> list() const { return one_ ? std::span(&*one_, 1) : list_; }

  std::optional<Subscript> one_;
  std::span<const Subscript> list_;
  // They live for the statement, and so does this. A Complex picks twice.
  mutable detail::Ref<detail::Pick> pick_, earlier_pick_;
};

/// A new tensor: x with those places replaced, as `x[places] = values` would leave it. The
/// values take x's dtype, and broadcast to the shape of x[places]. Where a place repeats, the last
/// value stays.
[[nodiscard]] Tensor put(const Tensor& x, std::initializer_list<Subscript> places,
                         const Operand& values);
[[nodiscard]] Tensor put(const Tensor& x, std::span<const Subscript> places, const Operand& values);

}  // namespace spool
