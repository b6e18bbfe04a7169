#include <spool/autograd/detail/capture.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>

namespace spool {
namespace {

struct Compound {
  std::string_view symbol;
  Formula formula;
  Tensor (*plain)(Operand, Operand);
};

constexpr Compound add{"+=", Formula::add, operator+ };
constexpr Compound subtract{"-=", Formula::subtract, operator- };
constexpr Compound multiply{"*=", Formula::multiply, operator* };
constexpr Compound divide{"/=", Formula::divide, operator/ };

bool would_record(const Compound& op, const Tensor& x, const Operand& y) {
  detail::require_defined(op.symbol, x);
  detail::require_defined(op.symbol, y);
  return is_grad_enabled() && (x.requires_grad() || (y.is_tensor() && y.tensor().requires_grad()));
}

void write_in_place(const Compound& op, Tensor& x, const Operand& y) {
  DType dtype = detail::common_dtype(x, y);
  if (op.formula == Formula::divide) dtype = detail::floating(dtype);
  if (is_floating(dtype) != is_floating(x.dtype()) || is_integer(dtype) != is_integer(x.dtype())) {
    throw DTypeError("{}: the result is {}, which the {} target cannot hold", op.symbol, dtype,
                     x.dtype());
  }
  const Tensor operand = detail::to_tensor(y, dtype);
  detail::check_reaches(op.symbol, operand, x);
  detail::check_writable(op.symbol, x, operand.shape());
  detail::broadcast_lod(op.symbol, {x, operand}, x.shape());
  // A tool sees ops only, and a recording has to be the same with a tool and without.
  const bool observed = detail::values_are_watched() || detail::capture() || transcribing();
  if (dtype != x.dtype() || dtype == DType::boolean || detail::is_16_bit(dtype) || observed)
    return x.assign(op.plain(x, y));
  detail::begin_write(x);
  kernels::update(x.array(), op.formula, detail::apart_from(x.array(), operand.array()));
}

Tensor& apply(const Compound& op, Tensor& x, const Operand& y,
              detail::CallAddress call = __builtin_return_address(0)) {
  if (!would_record(op, x, y)) {
    // So that `h = table[ids]; h += more;` means the same with a tape and without.
    x.impl().is_picked = false;
    write_in_place(op, x, y);
    return x;
  }
  if (x.is_leaf() && x.requires_grad()) {
    throw TapeError(
        "{}: the target is a leaf that requires a gradient. To update it in place, do so under "
        "NoGrad.",
        op.symbol);
  }
  if (x.impl().is_view) {
    throw TapeError(
        "{}: the target is a view, and a recorded update would not reach the tensor that "
        "it views. Write x = x {} y if that is meant.",
        op.symbol, op.symbol[0]);
  }
  detail::rebind(x, [&] { return op.plain(x, y); }, call);
  return x;
}

Tensor apply_to_temporary(const Compound& op, Tensor x, const Operand& y) {
  if (would_record(op, x, y)) {
    throw TapeError(
        "{}: the target is a temporary, so a recorded result would be lost. To write in "
        "place, do so under NoGrad.",
        op.symbol);
  }
  write_in_place(op, x, y);
  return x;
}

}  // namespace

Tensor& operator+=(Tensor& x, Operand y) { return apply(add, x, y); }
Tensor& operator-=(Tensor& x, Operand y) { return apply(subtract, x, y); }
Tensor& operator*=(Tensor& x, Operand y) { return apply(multiply, x, y); }
Tensor& operator/=(Tensor& x, Operand y) { return apply(divide, x, y); }
Tensor operator+=(Tensor&& x, Operand y) { return apply_to_temporary(add, x, y); }
Tensor operator-=(Tensor&& x, Operand y) { return apply_to_temporary(subtract, x, y); }
Tensor operator*=(Tensor&& x, Operand y) { return apply_to_temporary(multiply, x, y); }
Tensor operator/=(Tensor&& x, Operand y) { return apply_to_temporary(divide, x, y); }

}  // namespace spool
