#include <spool/core/kernels/fast_paths/linked_scan.h>
#include <spool/core/kernels/primitives/scan.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/reducing/scans.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

class Cumsum final : public Operator {
 public:
  Cumsum(int axis, bool from_end) : axis_(axis), from_end_(from_end) {}

  std::string_view name() const override { return "Cumsum"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    if (x.rank() == 0) return clone(x);
    return Tensor(kernels::running_sum(x.array(), axis_, from_end_), detail::lod_if(axis_ != 0, x));
  }

  Gradients backward(const Tensor& grad) override {
    return {perform<Cumsum>({grad}, axis_, !from_end_)};
  }

 private:
  int axis_;
  bool from_end_;
};

// y[i] = terms[i] + links[i - 1] * y[i - 1], or the same from the end. Its gradient is one of its
// own kind, so that no derivative of a running product divides.
class LinkedSum final : public Operator {
 public:
  LinkedSum(int axis, bool from_end) : axis_(axis), from_end_(from_end) {}

  std::string_view name() const override { return "LinkedSum"; }

  Tensor forward(Inputs in) override {
    Tensor y(kernels::linked_scan(in[0].array(), in[1].array(), axis_, from_end_),
             detail::lod_if(axis_ != 0, in[0]));
    save(in[1]);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor links = saved(0);
    const Tensor dterms = perform<LinkedSum>({grad, links}, axis_, !from_end_);
    const auto linked = [&](const Tensor& all, bool later) {
      return slice(all, axis_, later ? 1 : 0, later ? all.size(axis_) : -1);
    };
    return {dterms, linked(dterms, !from_end_) * linked(saved(1), from_end_)};
  }

 private:
  int axis_;
  bool from_end_;
};

}  // namespace

Tensor cumprod(const Tensor& x, int axis) {
  axis = detail::resolve_axis("cumprod", axis, std::max(x.rank(), 1));
  const Tensor factors = is_floating(x.dtype()) ? x : cast(x, DType::i64);
  if (x.rank() == 0 || x.size(axis) == 0) return clone(factors);
  const int64_t rest = x.size(axis) - 1;
  const std::vector<Tensor> parts = split(factors, {1, rest}, axis);
  return perform<LinkedSum>({pad(parts[0], axis, 0, rest), parts[1]}, axis, false);
}

Tensor cumsum(const Tensor& x, int axis) {
  return perform<Cumsum>({is_floating(x.dtype()) ? x : cast(x, DType::i64)},
                         detail::resolve_axis("cumsum", axis, std::max(x.rank(), 1)), false);
}

Tensor diff(const Tensor& x, int axis) {
  axis = detail::resolve_axis("diff", axis, x.rank());
  if (axis == 0 && !x.lod().empty())
    throw LodError(
        "diff: axis 0 holds several sequences, with the LoD {}. Use with_lod(x, {{}}) to go across "
        "them.",
        x.lod());
  const Tensor later = slice(x, axis, 1, x.size(axis)), earlier = slice(x, axis, 0, -1);
  return x.dtype() == DType::boolean ? not_equal(later, earlier) : later - earlier;
}

detail::Entries detail::scan_ops() {
  const auto last = [](const Tensor& x) { return cumsum(x, -1); };
  const auto middle = [](const Tensor& x) { return cumsum(x, 1); };
  const auto products = [](const Tensor& x) { return cumprod(x, 1); };
  return {
      {"LinkedSum",
       "dterms = the same sum of g from the other end, dlinks = dterms * the y before each link",
       {{products, {{3, 5}}}, {products, {{2, 3, 2}}}, {products, {{0, 2}}}}},
      {"Cumsum",
       "dx = cumsum(g, axis), from the other end",
       {{last, {{3, 5}}}, {middle, {{2, 3, 2}}}, {last, {Shape()}}, {last, {{2, 0}}}}}};
}

}  // namespace spool
