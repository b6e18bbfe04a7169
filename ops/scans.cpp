#include <spool/core/kernels/primitives/scan.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/scans.h>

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
    return {record<Cumsum>({grad}, axis_, !from_end_)};
  }

 private:
  int axis_;
  bool from_end_;
};

}  // namespace

Tensor cumsum(const Tensor& x, int axis) {
  return record<Cumsum>({is_floating(x.dtype()) ? x : cast(x, DType::i64)},
                        detail::resolve_axis("cumsum", axis, std::max(x.rank(), 1)), false);
}

detail::Entries detail::scan_ops() {
  const auto last = [](const Tensor& x) { return cumsum(x, -1); };
  const auto middle = [](const Tensor& x) { return cumsum(x, 1); };
  return {{"Cumsum",
           "dx = cumsum(g, axis), from the other end",
           {{last, {{3, 5}}}, {middle, {{2, 3, 2}}}, {last, {Shape()}}, {last, {{2, 0}}}}}};
}

}  // namespace spool
