// The inner loops of the decompositions.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

double dot_rows(const double* a, const double* b, int64_t count) {
  constexpr int64_t step = lanes<double>;
  Vector<double> even = hn::Zero(Tag<double>());
  Vector<double> odd = even;
  int64_t i = 0;
  for (; i + 2 * step <= count; i += 2 * step) {
    even = hn::MulAdd(load(a + i), load(b + i), even);
    odd = hn::MulAdd(load(a + i + step), load(b + i + step), odd);
  }
  for (; i < count; i += step)
    even = hn::MulAdd(load_up_to(a + i, count - i), load_up_to(b + i, count - i), even);
  return hn::GetLane(hn::SumOfLanes(Tag<double>(), even + odd));
}

void add_row(double* to, double factor, const double* row, int64_t count) {
  const auto factors = splat<Vector<double>>(factor);
  int64_t i = 0;
  for (; i + lanes<double> <= count; i += lanes<double>)
    store(hn::MulAdd(factors, load(row + i), load(to + i)), to + i);
  for (; i < count; ++i) to[i] += factor * row[i];
}

void rotate_rows(double* a, double* b, double cosine, double sine, int64_t count) {
  const auto c = splat<Vector<double>>(cosine);
  const auto s = splat<Vector<double>>(sine);
  int64_t i = 0;
  for (; i + lanes<double> <= count; i += lanes<double>) {
    const Vector<double> x = load(a + i);
    const Vector<double> y = load(b + i);
    store(hn::MulAdd(c, x, s * y), a + i);
    store(hn::NegMulAdd(s, x, c * y), b + i);
  }
  for (; i < count; ++i) {
    const double x = a[i];
    a[i] = cosine * x + sine * b[i];
    b[i] = cosine * b[i] - sine * x;
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
