#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>

#include <limits>

namespace spool {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Arithmetic wraps an integer into its partner's dtype, but `pixels < 256` has to be true.
DType comparison_dtype(const Operand& a, const Operand& b) {
  const DType dtype = detail::common_dtype(a, b);
  return is_floating(dtype) ? dtype : promote(a.dtype(), b.dtype());
}

Tensor compare(std::string_view op, Formula comparison, const Operand& a, const Operand& b,
               bool swapped = false) {
  detail::require_defined(op, a);
  detail::require_defined(op, b);
  const NoGrad untracked;
  const DType dtype = comparison_dtype(a, b);
  const Inputs in = {detail::to_tensor(a, dtype), detail::to_tensor(b, dtype)};
  const Shape shape = detail::broadcast_shapes(op, in[0].shape(), in[1].shape());
  detail::common_device(op, in[0], in[1]);
  const auto run = [&] {
    return Tensor(
        kernels::map(comparison, in[swapped ? 1 : 0].array(), in[swapped ? 0 : 1].array()),
        detail::broadcast_lod(op, in, shape));
  };
  detail::notify_observers(
      [&](detail::Observer& each) { each.after_comparison(op, in[0].shape(), in[1].shape()); });
  return transcribing() ? transcribe(op, in, {}, run) : run();
}

Tensor truth(const Tensor& x) { return cast(x, DType::boolean); }

Tensor logic(std::string_view op, Formula formula, const Tensor& a, const Tensor& b) {
  if (transcribing()) return transcribe(op, {a, b}, {}, [&] { return logic(op, formula, a, b); });
  const Shape shape = detail::broadcast_shapes(op, a.shape(), b.shape());
  detail::common_device(op, a, b);
  return Tensor(kernels::map(formula, truth(a).array(), truth(b).array()),
                detail::broadcast_lod(op, {a, b}, shape));
}

Tensor as_mask(char symbol, std::string_view named, const Tensor& x) {
  if (x.dtype() == DType::boolean) return x;
  throw DTypeError("operator{}: an operand is {}, not bool. Compare it, as in (x > 0), or use {}.",
                   symbol, x.dtype(), named);
}

}  // namespace

Tensor operator<(const Operand& a, const Operand& b) {
  return compare("less", Formula::less, a, b);
}
Tensor operator>(const Operand& a, const Operand& b) {
  return compare("greater", Formula::less, a, b, true);
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return compare("less_equal", Formula::less_equal, a, b);
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return compare("greater_equal", Formula::less_equal, a, b, true);
}
Tensor equal(const Operand& a, const Operand& b) { return compare("equal", Formula::equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) {
  return compare("not_equal", Formula::not_equal, a, b);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return logic("logical_and", Formula::minimum, a, b);
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return logic("logical_or", Formula::maximum, a, b);
}
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return compare("logical_xor", Formula::not_equal, truth(a), truth(b));
}
Tensor logical_not(const Tensor& x) { return equal(x, false); }

Tensor operator&(const Tensor& a, const Tensor& b) {
  return logical_and(as_mask('&', "logical_and", a), as_mask('&', "logical_and", b));
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  return logical_or(as_mask('|', "logical_or", a), as_mask('|', "logical_or", b));
}
Tensor operator^(const Tensor& a, const Tensor& b) {
  return logical_xor(as_mask('^', "logical_xor", a), as_mask('^', "logical_xor", b));
}
Tensor operator!(const Tensor& mask) { return logical_not(as_mask('!', "logical_not", mask)); }

Tensor isnan(const Tensor& x) { return not_equal(x, x); }
Tensor isinf(const Tensor& x) { return logical_or(equal(x, infinity), equal(x, -infinity)); }
Tensor isfinite(const Tensor& x) { return logical_and(x > -infinity, x < infinity); }

Tensor isclose(const Tensor& a, const Tensor& b, Tolerance tolerance) {
  detail::broadcast_shapes("isclose", a.shape(), b.shape());
  const detail::StateScope unobserved({.recording = false});  // inf - inf is no fault here
  const DType wide = detail::widest_on(detail::common_device("isclose", a, b));
  const Tensor expected = cast(b, wide);
  const Tensor near =
      abs(cast(a, wide) - expected) <= tolerance.atol + tolerance.rtol * abs(expected);
  const Tensor close = logical_or(equal(a, b), logical_and(near, isfinite(b)));
  return tolerance.equal_nan ? logical_or(close, logical_and(isnan(a), isnan(b))) : close;
}

bool allclose(const Tensor& a, const Tensor& b, Tolerance tolerance) {
  return all(isclose(a, b, tolerance)).item<bool>();
}

}  // namespace spool
