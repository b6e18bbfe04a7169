#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/sort.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/indexing.h>
#include <spool/ops/sorting.h>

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
  const auto results = record<Topk>({x.rank() == 0 ? flatten(x) : x}, axis, k, descending);
  if (x.rank() == 0 && k == 1) return {squeeze(results[0], 0), squeeze(results[1], 0)};
  return {results[0], results[1]};
}

}  // namespace

Sorted sort(const Tensor& x, int axis, SortOptions options) {
  return take_sorted("sort", x, axis, {}, options.descending);
}

Tensor argsort(const Tensor& x, int axis, SortOptions options) {
  axis = detail::resolve_axis("argsort", axis, std::max(x.rank(), 1));
  if (x.rank() == 0) return Tensor(kernels::full({}, 0, DType::i64, x.device()));
  return Tensor(kernels::sorted_indices(x.array(), axis, x.size(axis), options.descending),
                detail::lod_if(axis != 0, x));
}

Sorted topk(const Tensor& x, int64_t k, int axis, TopkOptions options) {
  return take_sorted("topk", x, axis, k, options.largest);
}

detail::Entries detail::sorting_ops() {
  const auto best = [](const Tensor& x) { return topk(x, 2).values; };
  const auto sorted = [](const Tensor& x) { return sort(x, 0).values; };
  return {{"Topk",
           "dx = scatter_add(zeros, axis, indices, g)",
           {{best, {{3, 5}}}, {sorted, {{4, 2, 2}}}, {sorted, {Shape()}}, {best, {{0, 3}}}}}};
}

}  // namespace spool
