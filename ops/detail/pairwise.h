#pragma once

// What the ops of two broadcast operands share.

#include <spool/ops/detail/family.h>

namespace spool::detail {

/// formula(a, b), after the checks that every broadcasting op makes.
inline Tensor combine(std::string_view op, Formula formula, const Inputs& in) {
  if (in[0].shape() != in[1].shape()) broadcast_shapes(op, in[0].shape(), in[1].shape());
  Array result = kernels::map(formula, in[0].array(), in[1].array());
  if (in[0].lod().empty() && in[1].lod().empty()) return Tensor(std::move(result));
  Lod lod = broadcast_lod(op, in, result.shape());
  return Tensor(std::move(result), std::move(lod));
}

enum class ResultKind : uint8_t { promoted, floating };

[[gnu::noinline]] inline Inputs converted_operands(std::string_view op, const Operand& a,
                                                   const Operand& b, ResultKind kind) {
  require_defined(op, a);
  require_defined(op, b);
  DType dtype = common_dtype(a, b);
  if (kind == ResultKind::floating) dtype = floating(dtype);
  // Beside a 16-bit tensor, a single number keeps the digits of float32.
  const auto converted = [&](const Operand& x, const Operand& other) {
    const bool is_single = !x.is_tensor() || (x.tensor().rank() == 0 && x.dtype() != dtype);
    Tensor made =
        to_tensor(x, is_single && other.dtype() == dtype ? arithmetic_dtype(dtype) : dtype);
    if (!x.is_tensor()) made.impl().is_number = true;
    return made;
  };
  return {converted(a, b), converted(b, a)};
}

/// Both as tensors of the result's dtype.
[[gnu::flatten]] inline Inputs operands(std::string_view op, const Operand& a, const Operand& b,
                                        ResultKind kind = ResultKind::promoted) {
  if (a.is_tensor() && b.is_tensor() && a.tensor().defined() && b.tensor().defined() &&
      a.dtype() == b.dtype() && is_floating(a.dtype())) {
    return {a.tensor(), b.tensor()};
  }
  return converted_operands(op, a, b, kind);
}

/// make(operands), for an op that needs its operands' own values, which must not wrap around.
Tensor choose(std::string_view op, const Operand& a, const Operand& b, const auto& make) {
  const Inputs in = operands(op, a, b);
  const DType dtype = in[0].dtype();
  if (!may_wrap(a, dtype) && !may_wrap(b, dtype)) return make(in);
  return narrowed(op, make({to_tensor(a, DType::i64), to_tensor(b, DType::i64)}), dtype);
}

/// Registry samples for a function of two operands.
inline std::vector<Sample> binary_samples(Tensor (*op)(const Operand&, const Operand&),
                                          Sample::Range range = {-2, 2}) {
  const auto call = [op](const Tensor& a, const Tensor& b) { return op(a, b); };
  return {{call, {{2, 1, 3}, {4, 1}}, range},
          {call, {{3, 6}, {3, 6}}, range},
          {call, {{}, {}}, range},
          {call, {{2, 0}, {2, 1}}, range},
          {[op](const Tensor& a) { return op(a, 1.25); }, {{5}}, range}};
}

}  // namespace spool::detail
