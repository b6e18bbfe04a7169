#pragma once

// The rules that all ops share: which dtype a result has, and which LoD.

#include <spool/autograd/inputs.h>
#include <spool/core/base/function_ref.h>
#include <spool/ops/elementwise/operand.h>

namespace spool::detail {

/// The dtype of `a + b`. Among dtypes of one kind (boolean, integer, floating) a tensor with axes
/// outranks one of rank 0, and that outranks a plain number; but float64 always beats float32.
DType common_dtype(const Operand& a, const Operand& b);

/// float32 for a dtype that is not floating.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }

/// float64, or float32 on a device that has none.
inline DType widest_on(Device device) { return has_float64(device) ? DType::f64 : DType::f32; }

/// An operand as a tensor of `dtype`: cast on the tape, or made at rank 0 on the CPU.
Tensor to_tensor(const Operand& operand, DType dtype);

/// Whether to_tensor might change an integer operand, by wrapping it around into `dtype`.
bool may_wrap(const Operand& operand, DType dtype);

/// Integers in the narrower `dtype`. One that does not fit is refused with a ValueError.
Tensor narrowed(std::string_view op, const Tensor& x, DType dtype);

/// terms * weights, in which a weight of 0 also takes away an infinite term.
Tensor weigh(const Tensor& terms, const Tensor& weights);

/// x, or x in float32 if it is not floating.
Tensor to_floating(const Tensor& x);

/// op(x), for a 16-bit x and an op that is made of several: only its last result is rounded.
Tensor in_float32(const Tensor& x, FunctionRef<Tensor(const Tensor&)> op);
inline bool has_16_bits(const Tensor& x) { return x.defined() && is_16_bit(x.dtype()); }

/// All the tensors in the widest of their dtypes, and on one device.
Inputs promote_all(std::string_view op, const Inputs& tensors);

void require_defined(std::string_view op, const Operand& operand);
void require_floating(std::string_view op, const Tensor& x);
/// grad * slope and grad / by, for the chain rule: a gradient of zero stays zero, even where the
/// other is not finite. Their own derivatives are those of any product and quotient.
Tensor chain(const Tensor& grad, const Tensor& slope);
Tensor chain_divide(const Tensor& grad, const Tensor& by);
/// Throws a ValueError with this literal if any element is true, and reads none on the host.
void refuse_any(const Tensor& is_wrong, std::string_view message);

/// Set while vmap() runs a function. A wrong value then spoils its own sample, and stops no other.
inline constinit thread_local bool is_mapping = false;
/// x, after refuse_any() for where it is not valid. Under vmap(), x with NaN there instead.
Tensor checked_where(const Tensor& is_valid, const Tensor& x, std::string_view message);

/// The LoD for a result whose rows pair up rows with the LoDs `a` and `b`. Either may be empty.
Lod paired_lod(std::string_view op, const Lod& a, const Lod& b);

/// The LoD of the operands whose axis 0 is, after broadcasting to `shape`, still axis 0.
Lod broadcast_lod(std::string_view op, const Inputs& operands, const Shape& shape);

/// For an op that ends on a view of values of its own making: to the user, that is no view.
inline Tensor as_result(Tensor y) {
  y.impl().base = {};
  return y;
}

/// x's LoD, if the op leaves x's rows as they are.
inline Lod lod_if(bool rows_unchanged, const Tensor& x) { return rows_unchanged ? x.lod() : Lod(); }

}  // namespace spool::detail
