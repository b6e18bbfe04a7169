#include <spool/onnx/detail/import/rules.h>

#include <numeric>

namespace spool::detail::onnx::importing {

std::vector<int> axes_from(int first, const Tensor& x) {
  std::vector<int> axes(std::max(x.rank() - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> axes_or_all(const Integers& listed, const Tensor& x) {
  if (listed.empty()) return axes_from(0, x);
  std::vector<int> axes;
  for (const int64_t axis : listed) {
    const int resolved = resolve_axis("axes", axis, x.rank());
    if (std::ranges::count(axes, resolved) > 0) throw ShapeError("axis {} is listed twice", axis);
    axes.push_back(resolved);
  }
  return axes;
}

Tensor along(const Tensor& list, int axis, const Tensor& x) {
  return reshape(list, Shape(Integers(x.rank(), 1)).with_size(axis, list.numel()));
}

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -INFINITY;
  return dispatch(dtype, []<class T>() { return Scalar(std::numeric_limits<T>::lowest()); });
}

Scalar highest(DType dtype) {
  if (is_floating(dtype)) return INFINITY;
  return dispatch(dtype, []<class T>() { return Scalar(std::numeric_limits<T>::max()); });
}

void require_rank(std::string_view what, const Tensor& x, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return;
  throw ShapeError("{} is {}, but its rank must be at {} {}", what, x.shape(),
                   x.rank() < least ? "least" : "most", x.rank() < least ? least : most);
}

void require_length(std::string_view what, size_t length, size_t wanted) {
  if (length != wanted) throw ShapeError("the length of {} is {}, not {}", what, length, wanted);
}

}  // namespace spool::detail::onnx::importing
