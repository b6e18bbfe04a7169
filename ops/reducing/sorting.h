#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// These are stable: equal elements keep their order. NaN counts as larger than everything.

/// Elements of x, and the int64 places along the axis that they came from.
struct Sorted {
  Tensor values;
  Tensor indices;
};

struct SortOptions {
  bool descending = false;
};

Sorted sort(const Tensor& x, int axis = -1, SortOptions options = {});
/// The indices of sort() alone.
Tensor argsort(const Tensor& x, int axis = -1, SortOptions options = {});

struct TopkOptions {
  bool largest = true;  ///< false takes the smallest
};

/// The k most extreme elements along an axis, the most extreme first. Refuses a k past the axis.
Sorted topk(const Tensor& x, int64_t k, int axis = -1, TopkOptions options = {});

/// The value that the share q of an axis lies below, on a straight line between the two nearest
/// elements, so 0.5 gives the median. A NaN gives NaN. Refuses an empty axis.
Tensor quantile(const Tensor& x, double q, int axis);

struct SearchOptions {
  bool right = false;  ///< whether a value goes after its equals
};

/// For each value, the int64 place at which it would go into `sorted`, which rises along its last
/// axis. That is one list for values of any shape, or has the values' other axes.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchOptions options = {});

}  // namespace spool
