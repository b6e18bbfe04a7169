#pragma once

#include <spool/ops/detail/family.h>

namespace spool::detail {

/// What an elementwise Operator saves for its backward.
enum class Keep : uint8_t { nothing, input, output };

/// y = formula(x). A subclass adds its name and its backward.
template <Formula Function, Keep Kept>
class Unary : public Operator {
 public:
  Tensor forward(Inputs in) final {
    Tensor y(kernels::map(Function, in[0].array()), in[0].lod());
    if constexpr (Kept != Keep::nothing) save(Kept == Keep::input ? in[0] : y);
    return y;
  }
};

/// A backward formula in one pass. It is off the tape, so only for when no graph is being created.
inline Tensor fused(Formula formula, const Tensor& grad,
                    const std::same_as<Tensor> auto&... others) {
  return Tensor(kernels::map(formula, grad.array(), others.array()...), grad.lod());
}

/// Registry samples for a function of each element.
inline std::vector<Sample> unary_samples(const Function& call, Sample::Range range = {-2, 2}) {
  return {{call, {{3, 7}}, range}, {call, {Shape()}, range}, {call, {{2, 0}}, range}};
}

inline std::vector<Sample> unary_samples(Tensor (*op)(const Tensor&),
                                         Sample::Range range = {-2, 2}) {
  return unary_samples([op](const Inputs& in) { return op(in[0]); }, range);
}

}  // namespace spool::detail
