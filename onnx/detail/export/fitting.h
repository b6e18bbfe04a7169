#pragma once

// Finding the formula by which a number follows the sizes of tensors.

#include <spool/onnx/detail/export/terms.h>

#include <functional>

namespace spool::detail::exporting {

/// What one number was in each recording.
using Samples = std::vector<double>;

Samples samples_of(const std::vector<Scalar>& numbers);
bool varies(const std::vector<Scalar>& numbers);

/// A size that the graph can work out.
struct KnownSize {
  Samples samples;
  std::function<Term()> term;
};

/// The simplest formula of the sizes that gives `wanted`, as a Term of rank 0; among equals, that
/// of the earliest size. With s for a size, or a product, sum or difference of sizes, these are
/// known:
///
///     (a * s + b) / d, also rounded    min(s, b)    max(s - b, 0)    max(b - s, 0)    a * (s +
///     b)^p b plus a quotient or a remainder of s, or s rounded to a multiple, down or up
std::optional<Term> fit(const Samples& wanted, const std::vector<KnownSize>& sizes, DType dtype);

}  // namespace spool::detail::exporting
