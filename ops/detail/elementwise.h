#pragma once

#include <spool/autograd/detail/reuse.h>
#include <spool/ops/detail/family.h>

namespace spool::detail {

/// What an elementwise Operator saves for its backward.
enum class Keep : uint8_t { nothing, input, output };

/// A string literal as a template's argument.
struct OpName {
  constexpr OpName(const char* name) {
    std::char_traits<char>::copy(text, name, std::string_view(name).size());
  }
  char text[16] = {};
};

/// y = formula(x). A subclass adds its backward.
template <OpName Name, Formula Function, Keep Kept>
class Unary : public Operator {
 public:
  static constexpr Formula formula = Function;

  std::string_view name() const override { return Name.text; }

  Tensor forward(Inputs in) final {
    Tensor y(kernels::map(Function, in[0].array()), in[0].lod());
    if constexpr (Kept != Keep::nothing) save(Kept == Keep::input ? in[0] : y);
    return y;
  }
};

/// An Operator that takes floating inputs, on any tensor.
template <class Op>
Tensor unary(const Tensor& x) {
  return is_ready(&x) ? perform_ready<Op>(x) : perform<Op>({to_floating(x)});
}

/// A backward formula in one pass. It is off the tape, so only for when no graph is being created.
/// The result has grad's shape and may take its place, so this must be the last use of `grad`.
inline Tensor fused(Formula formula, const Tensor& grad,
                    const std::same_as<Tensor> auto&... others) {
  const std::array operands = {&grad.array(), &others.array()...};
  if (!is_spent(grad)) return Tensor(kernels::map(formula, operands), grad.lod());
  kernels::map_into(grad.array(), formula, operands);
  return grad;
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

namespace spool {
using detail::fused, detail::Keep, detail::to_floating, detail::Unary, detail::unary;
}
