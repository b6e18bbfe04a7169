#pragma once

#include <spool/core/kernels/operands.h>

#include <optional>
#include <string_view>

namespace spool::detail::kernels {

// Indices are int64. They have the rank of the array that they index, and are no larger than it on
// the other axes. An expanded view of a list picks whole slices at once.
//
// A Check comes first. A device goes on after one that fails, so there an index out of range reads
// 0, and writes nothing.

/// x, indices -> out, in the indices' shape: on axis 0, out[i][j] = x[indices[i][j]][j].
struct Gather {
  int axis;
};

/// indices, values of their shape -> updates the target: on axis 0, target[indices[i][j]][j] =
/// values[i][j], or with `adds`, +=. Where an index repeats, its values come in their order.
struct Scatter {
  int axis;
  bool adds;
};

/// What to throw for a number that fails a check. It may be thrown much later, so it owns its
/// words.
struct CheckFailure {
  void (*raise)(const CheckFailure& failure, int64_t number);
  std::string_view op;  ///< a literal
  Shape shape = {};
  int axis = 0;

  bool operator==(const CheckFailure&) const = default;
};

/// numbers, in int64 -> nothing. The first that is not from 0 up to `size`, nor `ignored`, raises
/// the failure: at once on the CPU, and on a device at the next wait.
struct Check {
  int64_t size;
  CheckFailure failure;
  std::optional<int64_t> ignored = {};

  bool operator==(const Check&) const = default;
};

void check(const Array& numbers, const Check& rule);
Array gather(const Array& x, int axis, const Array& indices);
void scatter(const Array& target, int axis, const Array& indices, const Array& values);
void scatter_add(const Array& target, int axis, const Array& indices, const Array& values);

/// The indices, with size 1 on each axis but `kept` along which they only repeat.
Array without_repeats(Array indices, int kept = -1);
/// A list of indices along `axis`, or a single one, as one index for each element of `shape`.
Array spread(const Array& list, int axis, const Shape& shape);

}  // namespace spool::detail::kernels
