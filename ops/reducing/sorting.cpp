#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/sort.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

// The first `count` elements in sorted order, and their indices. A sort takes them all.
class Topk final : public MultiOperator {
 public:
  Topk(int axis, int64_t count, bool descending)
      : axis_(axis), count_(count), descending_(descending) {}

  std::string_view name() const override { return "Topk"; }

  std::vector<Tensor> forward(Inputs in) override {
    const Array& x = in[0].array();
    const Tensor indices(kernels::sorted_indices(x, axis_, count_, descending_),
                         detail::lod_if(axis_ != 0, in[0]));
    save_constant(indices);
    return {Tensor(kernels::gather(x, axis_, indices.array()), indices.lod()), indices};
  }

  Gradients backward(Inputs grads) override {
    const Tensor blank = broadcast_to(zeros({}, grads[0].dtype()), input_shape(0));
    return {scatter_add(blank, axis_, saved(0), grads[0])};
  }

 private:
  int axis_;
  int64_t count_;
  bool descending_;
};

// With no count, it takes the whole axis. A tensor of rank 0 counts as having one axis.
Sorted take_sorted(std::string_view op, const Tensor& x, int axis, std::optional<int64_t> count,
                   bool descending) {
  axis = detail::resolve_axis(op, axis, std::max(x.rank(), 1));
  const int64_t length = x.rank() == 0 ? 1 : x.size(axis);
  const int64_t k = count.value_or(length);
  if (k < 0 || k > length) {
    throw ValueError("{}: k is {}, but axis {} of {} has {} elements", op, k, axis, x.shape(),
                     length);
  }
  const auto results = perform<Topk>({x.rank() == 0 ? flatten(x) : x}, axis, k, descending);
  if (x.rank() == 0 && k == 1) return {squeeze(results[0], 0), squeeze(results[1], 0)};
  return {results[0], results[1]};
}

}  // namespace

Sorted sort(const Tensor& x, int axis, SortOptions options) {
  return take_sorted("sort", x, axis, {}, options.descending);
}

Tensor argsort(const Tensor& x, int axis, SortOptions options) {
  if (transcribing()) {
    return transcribe("argsort", {x}, {axis, options.descending},
                      [&] { return argsort(x, axis, options); });
  }
  axis = detail::resolve_axis("argsort", axis, std::max(x.rank(), 1));
  if (x.rank() == 0) return Tensor(kernels::full({}, 0, DType::i64, x.device()));
  return Tensor(kernels::sorted_indices(x.array(), axis, x.size(axis), options.descending),
                detail::lod_if(axis != 0, x));
}

Sorted topk(const Tensor& x, int64_t k, int axis, TopkOptions options) {
  return take_sorted("topk", x, axis, k, options.largest);
}

Tensor quantile(const Tensor& x, double q, int axis) {
  detail::require_floating("quantile", x);
  if (!(q >= 0 && q <= 1)) throw ValueError("quantile: q is {}; it must be in 0 .. 1", q);
  axis = detail::resolve_axis("quantile", axis, std::max(x.rank(), 1));
  if (x.rank() == 0) return clone(x);
  if (x.size(axis) == 0) throw ShapeError("quantile: axis {} of {} is empty", axis, x.shape());

  const int64_t last = x.size(axis) - 1;
  const double place = q * static_cast<double>(last);
  const auto below = static_cast<int64_t>(place);
  const double weight = place - static_cast<double>(below);
  const Tensor order = argsort(x, axis);
  const auto ranked = [&](int64_t rank) { return slice(order, axis, rank, rank + 1); };
  const Tensor ranks =
      concat({ranked(below), ranked(std::min(below + 1, last)), ranked(last)}, axis);
  const std::vector<Tensor> found = unbind(gather(x, axis, ranks), axis);
  return where(isnan(found[2]), found[2],
               weight == 0 ? found[0] : lerp(found[0], found[1], weight));
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchOptions options) {
  if (transcribing()) {
    return transcribe("searchsorted", {sorted, values}, {options.right},
                      [&] { return searchsorted(sorted, values, options); });
  }
  const NoGrad untracked;
  const Inputs in = detail::promote_all("searchsorted", {sorted, values});
  if (sorted.rank() != 1 && (sorted.rank() == 0 || values.rank() == 0 ||
                             sorted.shape().without_axis(-1) != values.shape().without_axis(-1))) {
    throw ShapeError(
        "searchsorted: the sorted tensor is {}; it must be a list, or agree with the values {} on "
        "every axis but the last",
        sorted.shape(), values.shape());
  }
  const Tensor points = sorted.rank() == 1 ? flatten(in[1]) : in[1];
  const Array places = kernels::count_up_to(in[0].array(), points.array(), options.right);
  return Tensor(kernels::reshape(places, values.shape()), values.lod());
}

detail::Entries detail::sorting_ops() {
  const auto best = [](const Tensor& x) { return topk(x, 2).values; };
  const auto sorted = [](const Tensor& x) { return sort(x, 0).values; };
  return {{"Topk",
           "dx = scatter_add(zeros, axis, indices, g)",
           {{best, {{3, 5}}}, {sorted, {{4, 2, 2}}}, {sorted, {Shape()}}, {best, {{0, 3}}}}}};
}

}  // namespace spool
