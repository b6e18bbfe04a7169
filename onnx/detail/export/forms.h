#pragma once

// The ONNX form of each of spool's ops.

#include <spool/onnx/detail/export/translation.h>

namespace spool::detail::exporting {

/// Writes the nodes for some ops, and gives their results.
class Form {
 public:
  using Ops = std::vector<std::string_view>;

  template <std::invocable<Call&> Write>
  Form(Ops names, Write write)
      : ops(std::move(names)), write_([=](Call& call) { return std::vector<Term>{write(call)}; }) {}

  std::vector<Term> operator()(Call& call) const { return write_(call); }

  Ops ops;

 private:
  std::function<std::vector<Term>(Call&)> write_;
};

/// The form of that name, or else that of the op's formula. Null for an op that has neither.
const Form* find_form(const Settings& settings);
/// Whether the op's results are random.
inline bool is_draw(std::string_view op) { return op == "rand" || op == "randn"; }

std::vector<Form> elementwise_forms();
std::vector<Form> shape_forms();
std::vector<Form> reduction_forms();
std::vector<Form> layer_forms();
std::vector<Form> recurrent_forms();
std::vector<Form> sequence_forms();
std::vector<Form> signal_forms();

/// The inputs in the dtype of the result, or in the nearest that ONNX has arithmetic for.
std::vector<Part> operands(Call& call);
/// An entry of the formula table, in ONNX's ops.
Term by_formula(kernels::Formula formula, const std::vector<Part>& inputs);
/// Softmax as spool has it: where every entry is -inf, it gives zeros.
Term guarded_softmax(const Term& x, int64_t axis);

}  // namespace spool::detail::exporting
