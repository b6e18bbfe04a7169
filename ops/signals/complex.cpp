#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/einsum.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/signals/complex.h>

#include <limits>
#include <ostream>

namespace spool {
namespace {

using detail::ComplexOperand;

// The imaginary part, which a write to another's real part cannot change.
Tensor own_imag(const ComplexOperand& w, DType dtype) {
  return clone(detail::to_tensor(w.imag.value_or(0), dtype));
}

// The larger part's size, by which to divide so that no square overflows. It is 1 where that
// cannot help.
Tensor unit_for(const Tensor& real, const Tensor& imag) {
  const Tensor size = maximum(abs(real.detach()), abs(imag.detach()));
  return where((size > 0) & (size < std::numeric_limits<double>::infinity()), size, 1);
}

Tensor is_origin(const Complex& z) { return equal(z.real, 0) & equal(z.imag, 0); }

// Adds the terms of a product in which the operands that are not yet chosen take either part.
void add_terms(std::string_view equation, const std::vector<Complex>& operands, Inputs chosen,
               int turns, std::array<Tensor, 2>& parts) {
  if (chosen.size() == operands.size()) {
    const Tensor term = einsum(equation, chosen);
    Tensor& part = parts[turns % 2];
    part = !part.defined() ? term : turns % 4 < 2 ? part + term : part - term;
    return;
  }
  const Complex& next = operands[chosen.size()];
  chosen.push_back(next.real);
  add_terms(equation, operands, chosen, turns, parts);
  chosen.back() = next.imag;
  add_terms(equation, operands, chosen, turns + 1, parts);
}

}  // namespace

ComplexOperand::ComplexOperand(const Complex& z) : real(z.real), imag(z.imag) {}

Complex::Complex(const Tensor& real_part, const Tensor& imag_part) {
  const Inputs parts = detail::promote_all("Complex", {real_part, imag_part});
  if (real_part.shape() != imag_part.shape()) {
    throw ShapeError("Complex: the real part is {}, but the imaginary part {}", real_part.shape(),
                     imag_part.shape());
  }
  real = detail::to_floating(parts[0]);
  imag = detail::to_floating(parts[1]);
  if (real.is_same(imag)) imag = clone(imag);  // or a write would change both
}

Complex::Complex(const Tensor& real_part) : Complex(real_part, zeros_like(real_part)) {}

void Complex::operator=(const Complex& values) && { std::move(*this) = ComplexOperand(values); }

void Complex::operator=(const ComplexOperand& values) && {
  const Tensor second = own_imag(values, dtype());
  Tensor{real} = detail::to_tensor(values.real, dtype());
  Tensor{imag} = second;
}

Complex& Complex::operator+=(const ComplexOperand& w) {
  const Tensor second = own_imag(w, dtype());
  Tensor{real} += w.real;
  Tensor{imag} += second;
  return *this;
}

Complex& Complex::operator-=(const ComplexOperand& w) {
  const Tensor second = own_imag(w, dtype());
  Tensor{real} -= w.real;
  Tensor{imag} -= second;
  return *this;
}

Complex& Complex::operator*=(const ComplexOperand& w) {
  Complex{* this} = detail::complex_product(Complex(clone(real), clone(imag)), w);
  return *this;
}

Complex& Complex::operator/=(const ComplexOperand& w) {
  Complex{* this} = detail::complex_quotient(Complex(clone(real), clone(imag)), w);
  return *this;
}

Complex Complex::operator[](const Subscripts& subscripts) const& {
  return {real[subscripts], imag[subscripts]};
}

Complex Complex::operator[](const Subscripts& subscripts) && {
  return {std::move(real)[subscripts], std::move(imag)[subscripts]};
}

Complex detail::complex_sum(const ComplexOperand& a, const ComplexOperand& b, bool subtracts) {
  const auto combine = [&](const Operand& x, const Operand& y) {
    return subtracts ? x - y : x + y;
  };
  const Tensor real = combine(a.real, b.real);
  const Tensor none = a.imag && b.imag ? Tensor() : zeros_like(real);
  return {real, combine(a.imag.value_or(none), b.imag.value_or(none))};
}

Complex detail::complex_product(const ComplexOperand& a, const ComplexOperand& b) {
  if (!a.imag) return complex_product(b, a);
  if (!b.imag) return {a.real * b.real, *a.imag * b.real};
  return {a.real * b.real - *a.imag * *b.imag, a.real * *b.imag + *a.imag * b.real};
}

Complex detail::complex_quotient(const ComplexOperand& a, const ComplexOperand& b) {
  if (!b.imag) return {a.real / b.real, a.imag.value_or(0) / b.real};
  const DType dtype = floating(common_dtype(a.real, b.real));
  const Tensor real = to_tensor(b.real, dtype), imag = to_tensor(*b.imag, dtype);
  const Tensor unit = unit_for(real, imag);
  const Complex turned(real / unit, -imag / unit);
  return complex_product(a, turned / (square(turned.real) + square(turned.imag))) / unit;
}

Complex operator-(const Complex& z) { return {-z.real, -z.imag}; }
Complex conj(const Complex& z) { return {clone(z.real), -z.imag}; }
Complex exp(const Complex& z) { return polar(exp(z.real), z.imag); }
Complex log(const Complex& z) { return {log(abs(z)), angle(z)}; }

// The larger part comes from a sum, so nothing cancels.
Complex sqrt(const Complex& z) {
  const Tensor is_left = z.real < 0, height = z.imag.detach();
  const Tensor larger = sqrt(abs(z) / 2 + where(is_left, -z.real, z.real) / 2);
  const Tensor smaller = z.imag / where(larger > 0, 2 * larger, 1);
  const Tensor is_below = height + 1 / height < 0;  // as -0 is
  return {where(is_left, where(is_below, -smaller, smaller), larger),
          where(is_left, where(is_below, -larger, larger), smaller)};
}

Tensor abs(const Complex& z) {
  const Tensor unit = unit_for(z.real, z.imag);
  const Tensor squared = square(z.real / unit) + square(z.imag / unit);
  return where(equal(squared, 0), 0, unit * sqrt(squared));
}

Tensor angle(const Complex& z) {
  const Tensor is_zero = is_origin(z);
  return where(is_zero, 0, atan2(z.imag, where(is_zero, 1, z.real)));
}

Complex polar(const Tensor& length, const Tensor& angle) {
  return {length * cos(angle), length * sin(angle)};
}

Complex sum(const Complex& z) { return {sum(z.real), sum(z.imag)}; }
Complex mean(const Complex& z) { return {mean(z.real), mean(z.imag)}; }

Complex sum(const Complex& z, const Axes& axes, bool keepdims) {
  return {sum(z.real, axes, keepdims), sum(z.imag, axes, keepdims)};
}

Complex mean(const Complex& z, const Axes& axes, bool keepdims) {
  return {mean(z.real, axes, keepdims), mean(z.imag, axes, keepdims)};
}

Complex matmul(const Complex& a, const Tensor& b) { return {matmul(a.real, b), matmul(a.imag, b)}; }
Complex matmul(const Tensor& a, const Complex& b) { return {matmul(a, b.real), matmul(a, b.imag)}; }

Complex matmul(const Complex& a, const Complex& b) {
  const Complex straight = matmul(a.real, b), turned = matmul(a.imag, b);
  return {straight.real - turned.imag, straight.imag + turned.real};
}

Complex detail::complex_einsum(std::string_view equation, const std::vector<Complex>& operands) {
  constexpr size_t most = 8;  // each doubles the real products
  if (operands.size() > most)
    throw ValueError("einsum: there are {} complex operands, and the limit is {}", operands.size(),
                     most);
  std::array<Tensor, 2> parts;
  add_terms(equation, operands, {}, 0, parts);
  return {parts[0], parts[1]};
}

Tensor view_as_real(const Complex& z) { return stack({z.real, z.imag}, -1); }

Complex view_as_complex(const Tensor& x) {
  detail::require_floating("view_as_complex", x);
  if (x.rank() == 0 || x.size(-1) != 2)
    throw ShapeError("view_as_complex: the tensor is {}; it must be [..., 2]", x.shape());
  return {select(x, -1, 0), select(x, -1, 1)};
}

std::string to_string(const Complex& z, int precision) {
  return fmt::format("real: {}\nimag: {}", to_string(z.real, precision),
                     to_string(z.imag, precision));
}

std::ostream& operator<<(std::ostream& stream, const Complex& z) { return stream << to_string(z); }

}  // namespace spool
