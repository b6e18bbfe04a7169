// Reductions, scans and searches along axes.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

using Reducer = Tensor (*)(const Tensor& x, const Axes& axes, bool keepdims);

// Integers keep their dtype.
Entry reducing(std::string_view op, Reducer function, int axes_are_input_since = 18) {
  const auto rule = [=](Binding& node) -> Action {
    node.setting(1, "axes", axes_are_input_since);
    const bool keepdims = node.flag("keepdims", true);
    const bool empty_is_none = node.flag("noop_with_empty_axes");
    return [=](const Arguments& in) {
      const Tensor x = in[0];
      const Integers listed = in.sizes(1);
      const std::vector<int> axes = empty_is_none ? as_axes(listed) : axes_or_all(listed, x);
      return cast(function(x, axes, keepdims), x.dtype());
    };
  };
  return {op, {1, 2}, rule};
}

// For the ops that take floating tensors alone.
template <Reducer Function>
Tensor on_reals(const Tensor& x, const Axes& axes, bool keepdims) {
  return Function(is_floating(x.dtype()) ? x : cast(x, DType::f64), axes, keepdims);
}

// For the ops that refuse an empty axis.
template <Reducer Function, Scalar (*Neutral)(DType)>
Tensor or_neutral(const Tensor& x, const Axes& axes, bool keepdims) {
  if (x.numel() > 0) return Function(x, axes, keepdims);
  return full(sum(x, axes, keepdims).shape(), Neutral(x.dtype()), x.dtype());
}

Tensor sum_of_magnitudes(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(abs(x), axes, keepdims);
}

Tensor sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(square(x), axes, keepdims);
}

Tensor log_of_sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return log(sum(x, axes, keepdims));
}

Entry searching(std::string_view op, Tensor (*function)(const Tensor&, int, bool)) {
  const auto rule = [=](Binding& node) -> Action {
    const bool keepdims = node.flag("keepdims", true), last = node.flag("select_last_index");
    return [=, axis = node.axis(0)](const Arguments& in) {
      if (!last) return function(in[0], axis, keepdims);
      return in[0].size(axis) - 1 - function(flip(in[0], axis), axis, keepdims);
    };
  };
  return {op, {1}, rule};
}

Entry scanning(std::string_view op, Tensor (*function)(const Tensor&, int), int neutral) {
  const auto rule = [=](Binding& node) -> Action {
    node.mark(Use::setting, {1});
    const bool exclusive = node.flag("exclusive"), reverse = node.flag("reverse");
    return [=](const Arguments& in) {
      const int axis = resolve_axis(op, in.number(1).to<int64_t>(), in[0].rank());
      Tensor x = reverse ? flip(in[0], axis) : in[0];
      if (exclusive && x.size(axis) > 0) x = pad(x, axis, 1, -1, neutral);
      const Tensor y = cast(function(x, axis), x.dtype());
      return reverse ? flip(y, axis) : y;
    };
  };
  return {op, {2}, rule};
}

Action top_k(Binding& node) {
  node.setting(1, "k", 10);
  node.require_input(1);
  node.pass_over("sorted");  // without it, any order will do
  return [axis = node.axis(-1), largest = node.flag("largest", true)](const Arguments& in) {
    const auto [values, indices] = topk(in[0], in.number(1).to<int64_t>(), axis, {largest});
    return Results{values, indices};
  };
}

}  // namespace

Entries reduction_entries() {
  return {
      searching("ArgMax", argmax),
      searching("ArgMin", argmin),
      scanning("CumProd", cumprod, 1),
      scanning("CumSum", cumsum, 0),
      reducing("ReduceL1", sum_of_magnitudes),
      reducing("ReduceL2", on_reals<norm>),
      reducing("ReduceLogSum", on_reals<log_of_sum>),
      reducing("ReduceLogSumExp", or_neutral<on_reals<logsumexp>, lowest>),
      reducing("ReduceMax", or_neutral<max, lowest>),
      reducing("ReduceMean", on_reals<mean>),
      reducing("ReduceMin", or_neutral<min, highest>),
      reducing("ReduceProd", prod),
      reducing("ReduceSum", sum, 13),
      reducing("ReduceSumSquare", sum_of_squares),
      {"TopK", {1, 2, 2}, top_k},
  };
}

}  // namespace spool::detail::onnx::importing
