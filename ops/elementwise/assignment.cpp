// The forms in which a program writes: `=` on a temporary, assign(), and the compound assignments.
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/detail/write.h>

namespace spool {
namespace {

void replace_values(std::string_view op, const Tensor& target, Tensor values) {
  detail::require_defined(op, values);
  while (values.rank() > target.rank() && values.size(0) == 1) values = squeeze(values, 0);
  detail::check_writable(op, target, values.shape());
  const bool rows_pair_up = values.rank() == target.rank() && !target.lod().empty() &&
                            !values.lod().empty() && values.size(0) == target.size(0);
  if (rows_pair_up && values.lod() != target.lod()) {
    throw LodError("{}: the target has the LoD {}, but the values have {}", op, target.lod(),
                   values.lod());
  }
  detail::write(op, target, values);
}

Tensor replace_in_temporary(std::string_view op, const Tensor& target, const Tensor& values) {
  if (const detail::Pick* pick = target.impl().pick) return pick->write_back(op, values, false);
  replace_values(op, target, values);
  return target;
}

struct Compound {
  std::string_view symbol;
  Formula formula;
  Tensor (*plain)(const Operand&, const Operand&);

  bool is_sum() const { return formula == Formula::add || formula == Formula::subtract; }
  Tensor term(const Tensor& y) const { return formula == Formula::add ? y : -y; }
};

constexpr Compound add{"+=", Formula::add, operator+ };
constexpr Compound subtract{"-=", Formula::subtract, operator- };
constexpr Compound multiply{"*=", Formula::multiply, operator* };
constexpr Compound divide{"/=", Formula::divide, operator/ };

// y in the dtype of the result, after the checks that every target gets.
Tensor checked_operand(const Compound& op, const Tensor& x, const Operand& y) {
  detail::require_defined(op.symbol, x);
  detail::require_defined(op.symbol, y);
  DType dtype = detail::common_dtype(x, y);
  if (op.formula == Formula::divide) dtype = detail::floating(dtype);
  if (is_floating(dtype) != is_floating(x.dtype()) || is_integer(dtype) != is_integer(x.dtype())) {
    throw DTypeError("{}: the result is {}, which the {} target cannot hold. Write x = x {} y.",
                     detail::at_line(op.symbol), dtype, x.dtype(), op.symbol[0]);
  }
  Tensor operand = detail::to_tensor(y, dtype);
  detail::check_writable(op.symbol, x, operand.shape());
  detail::require_no_leaf(op.symbol, x);
  return operand;
}

// So that `loss += term` keeps the term's digits, and follows it to its device.
void widen_total(const Tensor& x, const Tensor& term) {
  detail::TensorImpl& impl = x.impl();
  const Device device = x.device().is_cpu() ? term.device() : x.device();
  if (x.rank() > 0 || !is_floating(x.dtype()) ||
      (term.dtype() == x.dtype() && device == x.device()))
    return;
  if (impl.base || impl.has_trained || impl.is_state || x.array().storage().borrowed()) return;
  const EnableGrad recording;
  const Tensor wide = to(cast(x, term.dtype()), device);
  // vmap and an export refuse this where they would refuse the write.
  if (detail::interceptor() != detail::listener() || transcribing())
    kernels::copy(x.array(), wide.array());
  detail::give_memory(x, wide.array());
  if (wide.requires_grad()) detail::move_on(impl, detail::edge_to(wide));
}

void update(const Compound& op, const Tensor& x, const Operand& y, const Tensor& operand) {
  detail::check_reaches(op.symbol, operand, x);
  detail::broadcast_lod(op.symbol, {x, operand}, x.shape());
  const bool records = detail::records_write(op.symbol, x, operand.requires_grad());
  const bool observed = detail::values_are_watched() || transcribing();  // they see ops only
  const DType dtype = operand.dtype();
  if (dtype == x.dtype() && dtype != DType::boolean && !detail::is_16_bit(dtype) && !observed) {
    if (!records) return detail::write(op.symbol, x, operand, {op.formula});
    if (op.is_sum()) return detail::write(op.symbol, x, op.term(operand), {Formula::add});
  }
  // A view from under NoGrad has no edge yet.
  if (records && !x.requires_grad() && detail::base_of(x.impl()).requires_grad) {
    detail::leave_trace("writes through a view that was made under NoGrad");
    detail::take_up_history(x.impl());
  }
  detail::write(op.symbol, x, op.plain(x, y));
}

Tensor& apply(const Compound& op, Tensor& x, const Operand& y) {
  const Tensor operand = checked_operand(op, x, y);
  widen_total(x, operand);
  update(op, x, y, operand);
  return x;
}

Tensor apply_to_temporary(const Compound& op, const Tensor& x, const Operand& y) {
  const Tensor operand = checked_operand(op, x, y);
  const detail::Pick* pick = x.impl().pick;
  if (!pick) return update(op, x, y, operand), x;
  detail::check_reaches(op.symbol, operand, x);
  detail::broadcast_lod(op.symbol, {x, operand}, x.shape());
  const bool adds = op.is_sum() && operand.dtype() != DType::boolean;
  return pick->write_back(op.symbol, adds ? op.term(operand) : op.plain(x, y), adds);
}

}  // namespace

void Tensor::assign(const Tensor& values) & { replace_values("assign", *this, values); }
void Tensor::assign(Scalar value) & { assign(detail::to_tensor(value, dtype())); }
void Tensor::assign(const Tensor& values) && { replace_in_temporary("assign", *this, values); }
void Tensor::assign(Scalar value) && { std::move(*this).assign(detail::to_tensor(value, dtype())); }

Tensor Tensor::operator=(const Tensor& values) && {
  if (!impl().pick && impl().has_one_owner() && array().storage().has_one_owner() &&
      !array().storage().borrowed()) {
    throw ValueError(
        "{}: the target is a new tensor that nothing else shows, so the write would be lost. Only "
        "subscripts and views can stand on the left.",
        detail::at_line("="));
  }
  return replace_in_temporary("=", *this, values);
}

Tensor Tensor::operator=(Scalar value) && {
  return std::move(*this) = detail::to_tensor(value, dtype());
}

Tensor& operator+=(Tensor& x, const Operand& y) { return apply(add, x, y); }
Tensor& operator-=(Tensor& x, const Operand& y) { return apply(subtract, x, y); }
Tensor& operator*=(Tensor& x, const Operand& y) { return apply(multiply, x, y); }
Tensor& operator/=(Tensor& x, const Operand& y) { return apply(divide, x, y); }
Tensor operator+=(Tensor&& x, const Operand& y) { return apply_to_temporary(add, x, y); }
Tensor operator-=(Tensor&& x, const Operand& y) { return apply_to_temporary(subtract, x, y); }
Tensor operator*=(Tensor&& x, const Operand& y) { return apply_to_temporary(multiply, x, y); }
Tensor operator/=(Tensor&& x, const Operand& y) { return apply_to_temporary(divide, x, y); }

}  // namespace spool
