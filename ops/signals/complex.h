#pragma once

#include <spool/core/axes.h>
#include <spool/ops/shapes/subscripts.h>

#include <concepts>
#include <optional>
#include <string_view>
#include <vector>

namespace spool {

struct Complex;

namespace detail {

/// A std::complex, without its header.
template <class T>
concept ComplexNumber = requires(const T& z) {
  { z.imag() } -> std::convertible_to<double>;
};

/// A Complex, a Tensor, a number or a std::complex. Like an Operand, it only refers to tensors.
struct ComplexOperand {
  ComplexOperand(const Complex& z);
  ComplexOperand(const ComplexNumber auto& z) : real(z.real()), imag(z.imag()) {}
  ComplexOperand(const std::convertible_to<Operand> auto& x) : real(x) {}

  Operand real;
  std::optional<Operand> imag;
};

/// One is complex, and one has tensors.
template <class A, class B>
concept ComplexOperands =
    (std::same_as<A, Complex> || std::same_as<B, Complex> ||
     (std::same_as<A, Tensor> && ComplexNumber<B>) ||
     (ComplexNumber<A> && std::same_as<B, Tensor>)) &&
    std::convertible_to<A, ComplexOperand> && std::convertible_to<B, ComplexOperand>;

Complex complex_sum(const ComplexOperand& a, const ComplexOperand& b, bool subtracts);
Complex complex_einsum(std::string_view equation, const std::vector<Complex>& operands);
Complex complex_product(const ComplexOperand& a, const ComplexOperand& b);
Complex complex_quotient(const ComplexOperand& a, const ComplexOperand& b);

}  // namespace detail

/// Two floating tensors of one shape and dtype. Each part has its own gradient, as any tensor does.
struct Complex {
  /// It shares their elements, unless they need a cast.
  Complex(const Tensor& real_part, const Tensor& imag_part);
  /// With zeros for the imaginary part.
  explicit Complex(const Tensor& real_part);
  Complex(const Complex&) = default;
  Complex(Complex&&) = default;
  ~Complex() = default;

  /// As on a Tensor, these bind a name anew, but `z[i] = w` writes.
  Complex& operator=(const Complex&) & = default;
  Complex& operator=(Complex&&) & = default;
  void operator=(const Complex& values) &&;
  void operator=(const detail::ComplexOperand& values) &&;

  /// These write in place, on the tape.
  Complex& operator+=(const detail::ComplexOperand& w);
  Complex& operator-=(const detail::ComplexOperand& w);
  Complex& operator*=(const detail::ComplexOperand& w);
  Complex& operator/=(const detail::ComplexOperand& w);

  Complex operator[](const Subscripts& subscripts) const&;
  Complex operator[](const Subscripts& subscripts) &&;

  Shape shape() const { return real.shape(); }
  int64_t size(int axis) const { return real.size(axis); }
  int rank() const { return real.rank(); }
  /// That of the parts.
  DType dtype() const { return real.dtype(); }

  Tensor real, imag;
};

// These take a Complex, a Tensor, a number or a std::complex on either side, and broadcast.

template <class A, class B>
  requires detail::ComplexOperands<A, B>
Complex operator+(const A& a, const B& b) {
  return detail::complex_sum(a, b, false);
}
template <class A, class B>
  requires detail::ComplexOperands<A, B>
Complex operator-(const A& a, const B& b) {
  return detail::complex_sum(a, b, true);
}
template <class A, class B>
  requires detail::ComplexOperands<A, B>
Complex operator*(const A& a, const B& b) {
  return detail::complex_product(a, b);
}
template <class A, class B>
  requires detail::ComplexOperands<A, B>
Complex operator/(const A& a, const B& b) {
  return detail::complex_quotient(a, b);
}

Complex operator-(const Complex& z);
Complex conj(const Complex& z);
Complex exp(const Complex& z);
/// These two have their cut along the negative real axis.
Complex log(const Complex& z);
Complex sqrt(const Complex& z);
/// These two have a gradient of 0 at 0.
Tensor abs(const Complex& z);
Tensor angle(const Complex& z);
Complex polar(const Tensor& length, const Tensor& angle);

Complex sum(const Complex& z);
Complex sum(const Complex& z, const Axes& axes, bool keepdims = false);
Complex mean(const Complex& z);
Complex mean(const Complex& z, const Axes& axes, bool keepdims = false);

Complex matmul(const Complex& a, const Complex& b);
Complex matmul(const Complex& a, const Tensor& b);
Complex matmul(const Tensor& a, const Complex& b);

/// Of at most eight operands. It is a template so that braces around tensors mean the real einsum.
template <std::same_as<Complex> Z = Complex>
Complex einsum(std::string_view equation, const std::vector<Z>& operands) {
  return detail::complex_einsum(equation, operands);
}

/// A copy as [..., 2], with the real part first.
Tensor view_as_real(const Complex& z);
/// Views of the two parts of a floating [..., 2].
Complex view_as_complex(const Tensor& x);

std::string to_string(const Complex& z, int precision = 4);
std::ostream& operator<<(std::ostream& stream, const Complex& z);

}  // namespace spool

template <>
struct fmt::formatter<spool::Complex> : spool::detail::Formatter<spool::Complex> {};
