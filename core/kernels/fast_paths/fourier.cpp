// A transform of any length, from shorter ones and at last from products with small matrices.
#include <spool/core/kernels/launch.h>

#include <bit>
#include <numbers>

namespace spool::detail::kernels {
namespace {

// Complex numbers. Signals are the rows of a matrix.
struct Parts {
  Array real, imag;

  Parts each(const auto& change) const { return {change(real), change(imag)}; }
  Parts swapped() const { return {imag, real}; }
  Parts first(int64_t count) const { return {real.slice(1, 0, count), imag.slice(1, 0, count)}; }
  Array counted(int64_t count) const { return ramp(count, 0, 1, DType::i64, real.device()); }
};

Array with_number(Formula formula, const Array& x, Scalar value) {
  return map(formula, x, number(value, x.dtype()));
}

Parts complex_product(const Parts& a, const Parts& b, Array (*times)(const Array&, const Array&)) {
  return {map(Formula::subtract, times(a.real, b.real), times(a.imag, b.imag)),
          map(Formula::add, times(a.real, b.imag), times(a.imag, b.real))};
}

Array each_times(const Array& a, const Array& b) { return map(Formula::multiply, a, b); }

// e^(-2 pi i steps / n). Whole turns are taken off as integers, so they cost no digits.
Parts roots_of_unity(const Array& steps, int64_t n, DType dtype) {
  const Array rest = with_number(Formula::remainder, with_number(Formula::add, steps, n / 2), n);
  const Array angle =
      with_number(Formula::multiply, cast(with_number(Formula::subtract, rest, n / 2), dtype),
                  -2 * std::numbers::pi / static_cast<double>(n));
  return {map(Formula::cos, angle), map(Formula::sin, angle)};
}

Parts table_of_roots(const Parts& z, int64_t rows, int64_t columns, int64_t n) {
  return roots_of_unity(each_times(z.counted(rows).expand_dims(1), z.counted(columns)), n,
                        z.real.dtype());
}

Parts zero_padded(const Parts& z, int64_t n) {
  return z.each([&](const Array& x) {
    Array all = full({x.size(0), n}, 0, x.dtype(), x.device());
    copy(all.slice(1, 0, x.size(1)), x);
    return all;
  });
}

Parts spectrum_of(const Parts& z) {
  const Parts in = z.each(contiguous);
  Parts out = in.each([](const Array& x) { return Array(x.shape(), x.dtype(), x.device()); });
  launch(Fourier(), {&in.real, &in.imag}, {&out.real, &out.imag});
  return out;
}

// Each signal is a matrix, which is transformed down its columns and then along its rows.
Parts in_two_steps(const Parts& z, int64_t rows) {
  const int64_t count = z.real.size(0), n = z.real.size(1), columns = n / rows;
  const auto as = [](const Parts& parts, const Shape& shape) {
    return parts.each([&](const Array& x) { return reshape(x, shape); });
  };
  Parts y = spectrum_of(as(as(z, {count, rows, columns}).each(turned), {count * columns, rows}));
  y = complex_product(as(y, {count, columns, rows}), table_of_roots(z, columns, rows, n),
                      each_times);
  y = spectrum_of(as(y.each(turned), {count * rows, columns}));
  return as(as(y, {count, rows, columns}).each(turned), {count, n});
}

// Bluestein's: 2 j k = j^2 + k^2 - (k - j)^2 makes it a convolution, which may have any length.
Parts by_chirp(const Parts& z) {
  const int64_t n = z.real.size(1);
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Array ahead = z.counted(room).expand_dims(0);
  const Array distance =
      map(Formula::minimum, ahead, map(Formula::subtract, number(room, DType::i64), ahead));
  const Parts chirp = roots_of_unity(each_times(distance, distance), 2 * n, z.real.dtype());
  const double share = 1 / static_cast<double>(room);
  const Parts filter = spectrum_of({with_number(Formula::multiply, chirp.real, share),
                                    with_number(Formula::multiply, chirp.imag, -share)});
  Parts y = spectrum_of(zero_padded(complex_product(z, chirp.first(n), each_times), room));
  y = spectrum_of(complex_product(y, filter, each_times).swapped()).swapped();
  return complex_product(y.first(n), chirp.first(n), each_times);
}

Parts transformed_rows(const Parts& z) {
  const int64_t n = z.real.size(1);
  if (n <= longest_plain_fourier) return complex_product(z, table_of_roots(z, n, n, n), matmul);
  int64_t rows = 1;
  for (int64_t factor = 2; factor * factor <= n; ++factor) rows = n % factor == 0 ? factor : rows;
  return rows > 1 ? in_two_steps(z, rows) : by_chirp(z);
}

}  // namespace

void decompose(const Fourier& instruction, Operands inputs, Operands outputs) {
  const auto rows_of = [](const Array* x) {
    return reshape(*x, {x->numel() / x->shape()[-1], x->shape()[-1]});
  };
  const Array given = rows_of(inputs[0]);
  const int64_t wanted = outputs[0]->shape()[-1], n = std::max(given.size(1), wanted);
  const auto weighed = [&](const Parts& bins) {
    Array weights = number(instruction.scale, given.dtype());
    if (instruction.doubles) {
      weights = full({bins.real.size(1)}, instruction.scale, given.dtype(), given.device());
      const int64_t mirrored = std::min(weights.size(0) - 1, (n - 1) / 2);
      if (mirrored > 0) fill(weights.slice(0, 1, mirrored), 2 * instruction.scale);
    }
    return bins.each([&](const Array& x) { return each_times(x, weights); });
  };
  const Parts z = {given, inputs.size() == 2
                              ? rows_of(inputs[1])
                              : full(given.shape(), 0, given.dtype(), given.device())};
  // To swap the parts before and after a transform is to turn it the other way round.
  const Parts y = outputs.size() == 2
                      ? weighed(transformed_rows(z).first(wanted))
                      : transformed_rows(zero_padded(weighed(z), n).swapped()).swapped();
  copy(rows_of(outputs[0]), y.real);
  if (outputs.size() == 2) copy(rows_of(outputs[1]), y.imag);
}

}  // namespace spool::detail::kernels
