// Reflections bring a matrix down to a triangle or to two diagonals, and rotations then wear one of
// those away, by the shifted QR iteration. Vectors are kept as rows, so that both run along memory.
#include <spool/core/kernels/cpu/linalg/matrix_stack.h>
#include <spool/core/kernels/cpu/linalg/orthogonal.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {
namespace {

Matrix<double> rows_of(MatrixPart matrix) { return {matrix.data(), matrix.outerStride()}; }

Array transposed(const Array& x) { return x.transpose(x.rank() - 2, x.rank() - 1); }

bool is_negligible(double x, double a, double b) {
  return std::abs(x) <=
         std::numeric_limits<double>::epsilon() * (std::abs(a) + std::abs(b)) + 1e-290;
}

// Brings the largest element near 1, so that nothing overflows. Returns what undoes that.
double normalize(std::string_view op, const Array& stack, MatrixPart matrix, int64_t index) {
  if (!matrix.allFinite())
    throw ValueError("{}: {} holds a NaN or an infinity", op,
                     describe_matrix(stack.shape(), index));
  const double largest = matrix.cwiseAbs().maxCoeff();
  const double scale = std::ldexp(1.0, std::clamp(std::ilogb(largest), -1022, 1022));
  matrix *= 1 / scale;
  return scale;
}

// A diagonal d, and next to it e. Each rotation of it also goes to the rows of some bases.
struct Diagonals {
  explicit Diagonals(int64_t size) : n(size), d(size), e(size) {}

  void rotate(Matrix<double> basis, int64_t i, int64_t j, const Rotation& by) const {
    vectors().rotate(basis.at(i), basis.at(j), by.cosine, by.sine, n);
  }

  /// Calls step(first, last) on the last block in which e is not 0, until there is none.
  void iterate(std::string_view op, FunctionRef<void(int64_t, int64_t)> step) {
    for (int64_t last = n - 1, steps = 0; last > 0;) {
      int64_t first = last;
      while (first > 0 && !is_negligible(e[first - 1], d[first - 1], d[first])) --first;
      if (first > 0) e[first - 1] = 0;
      if (++steps > 60 * n) throw ValueError("{}: the iteration did not converge", op);
      if (first == last) {
        --last;
      } else {
        step(first, last);
      }
    }
  }

  /// Writes d times `scale`, in the order of `sign` times d, and sorts the bases' rows alike.
  void sort_into(double* values, double scale, double sign,
                 std::initializer_list<Matrix<double>> bases) {
    for (int64_t i = 0; i < n; ++i) {
      const auto comes_first = [&](double a, double b) { return sign * a < sign * b; };
      const int64_t next = std::min_element(d.begin() + i, d.end(), comes_first) - d.begin();
      std::swap(d[i], d[next]);
      values[i] = d[i] * scale;
      for (const Matrix<double>& basis : bases) {
        if (next != i) std::swap_ranges(basis.at(i), basis.at(i, n), basis.at(next));
      }
    }
  }

  int64_t n;
  std::vector<double> d, e;
};

// The eigenvalue of [[a, b], [b, c]] that is nearer to c.
double wilkinson_shift(double a, double b, double c) {
  const double half = (a - c) / 2;
  return b == 0 ? c : c - b / (half + std::copysign(std::hypot(half, b), half)) * b;
}

void step_symmetric(Diagonals& t, int64_t first, int64_t last, Matrix<double> basis) {
  auto& [n, d, e] = t;
  double x = d[first] - wilkinson_shift(d[last - 1], e[last - 1], d[last]);
  double bulge = e[first];
  for (int64_t k = first; k < last; ++k) {
    const Rotation by(x, bulge);
    if (k > first) e[k - 1] = by.length;
    double below = e[k];
    by.apply_to(d[k], below);
    by.apply_to(e[k], d[k + 1]);
    by.apply_to(d[k], e[k]);
    by.apply_to(below, d[k + 1]);
    x = e[k];
    bulge = 0;
    if (k + 1 < last) by.apply_to(bulge, e[k + 1]);
    t.rotate(basis, k, k + 1, by);
  }
}

// Where d has a zero, rotations clear the e beside it, which splits the block.
bool split_at_zero(Diagonals& b, int64_t first, int64_t last, Matrix<double> u, Matrix<double> v) {
  auto& [n, d, e] = b;
  for (int64_t k = last; k >= first; --k) {
    if (!is_negligible(d[k], k > first ? e[k - 1] : 0, k < last ? e[k] : 0)) continue;
    d[k] = 0;
    const bool upwards = k == last;
    double stray = std::exchange(e[upwards ? k - 1 : k], 0);
    for (int64_t j = upwards ? k - 1 : k + 1; j >= first && j <= last; j += upwards ? -1 : 1) {
      const Rotation by(d[j], std::exchange(stray, 0));
      d[j] = by.length;
      if (j != (upwards ? first : last)) by.apply_to(e[upwards ? j - 1 : j], stray);
      b.rotate(upwards ? v : u, j, k, by);
    }
    return true;
  }
  return false;
}

// Golub and Kahan's: the symmetric step on b'b, without forming that.
void step_bidiagonal(Diagonals& b, int64_t first, int64_t last, Matrix<double> u,
                     Matrix<double> v) {
  if (split_at_zero(b, first, last, u, v)) return;
  auto& [n, d, e] = b;
  const double unit = std::max({std::abs(d[first]), std::abs(e[first]), std::abs(d[last - 1]),
                                std::abs(e[last - 1]), std::abs(d[last])});
  const auto times = [&](double x, double y) { return x / unit * (y / unit); };
  const double shift =
      wilkinson_shift(times(d[last - 1], d[last - 1]) + times(e[last - 1], e[last - 1]),
                      times(e[last - 1], d[last]), times(d[last], d[last]));
  double x = times(d[first], d[first]) - shift;
  double bulge = times(d[first], e[first]);
  for (int64_t k = first; k < last; ++k) {
    const Rotation right(x, std::exchange(bulge, 0));
    if (k > first) e[k - 1] = right.length;
    right.apply_to(d[k], e[k]);
    right.apply_to(bulge, d[k + 1]);
    b.rotate(v, k, k + 1, right);

    const Rotation left(d[k], std::exchange(bulge, 0));
    d[k] = left.length;
    left.apply_to(e[k], d[k + 1]);
    if (k + 1 < last) left.apply_to(bulge, e[k + 1]);
    b.rotate(u, k, k + 1, left);
    x = e[k];
  }
}

// For `wide` of [n, m] with n <= m, which is used up. The rows of u have m elements and those of v
// have n, and wide is v' s u.
void decompose_wide(const MatrixPart& wide, double scale, MatrixPart u, double* values,
                    MatrixPart v) {
  const int64_t n = wide.rows();
  const int64_t m = wide.cols();
  const Matrix<double> a = rows_of(wide);
  Diagonals b(n);
  std::vector<Reflection> along, across;
  DenseMatrix columns(n, n);
  std::vector<double> mixture(m);
  for (int64_t j = 0; j < n; ++j) {
    b.d[j] = along.emplace_back(a.at(j), j, m).length;
    if (j + 1 == n) break;
    for (int64_t i = j + 1; i < n; ++i) {
      along[j].apply_to(a.at(i));
      columns(j, i) = *a.at(i, j);
    }
    const Reflection& mirror = across.emplace_back(&columns(j, 0), j + 1, n);
    b.e[j] = mirror.length;
    std::ranges::fill(mixture, 0);
    for (int64_t i = j + 1; i < n; ++i)
      vectors().add_multiple(mixture.data(), columns(j, i), a.at(i, j + 1), m - j - 1);
    for (int64_t i = n - 1; i > j; --i)
      vectors().add_multiple(a.at(i, j + 1), -mirror.tau * columns(j, i), mixture.data(),
                             m - j - 1);
  }

  u.setIdentity();
  v.setIdentity();
  b.iterate("svd", [&](int64_t first, int64_t last) {
    step_bidiagonal(b, first, last, rows_of(u), rows_of(v));
  });
  for (int64_t i = 0; i < n; ++i) {
    if (std::signbit(b.d[i])) b.d[i] = -b.d[i], u.row(i) *= -1;
  }
  b.sort_into(values, scale, -1, {rows_of(u), rows_of(v)});
  reflect_back(along, rows_of(u), n);
  reflect_back(across, rows_of(v), n);
}

void decompose_symmetric(const MatrixPart& matrix, double scale, double* values, MatrixPart basis) {
  const int64_t n = matrix.rows();
  const Matrix<double> a = rows_of(matrix);
  Diagonals t(n);
  std::vector<Reflection> reflections;
  std::vector<double> w(n);
  for (int64_t j = 0; j + 1 < n; ++j) {
    // From both sides, it takes v w' + w v' from the rest, of which the upper triangle is kept.
    const Reflection& mirror = reflections.emplace_back(a.at(j), j + 1, n);
    const double* v = a.at(j);
    t.e[j] = mirror.length;
    std::ranges::fill(w, 0);
    for (int64_t i = j + 1; i < n; ++i) {
      w[i] += mirror.tau * vectors().dot(a.at(i, i), v + i, n - i);
      vectors().add_multiple(w.data() + i + 1, mirror.tau * v[i], a.at(i, i + 1), n - i - 1);
    }
    const double overlap = vectors().dot(&w[j + 1], mirror.v, n - j - 1);
    vectors().add_multiple(&w[j + 1], -mirror.tau / 2 * overlap, mirror.v, n - j - 1);
    for (int64_t i = n - 1; i > j; --i) {
      vectors().add_multiple(a.at(i, i), -v[i], &w[i], n - i);
      vectors().add_multiple(a.at(i, i), -w[i], v + i, n - i);
    }
  }
  for (int64_t j = 0; j < n; ++j) t.d[j] = *a.at(j, j);

  basis.setIdentity();
  t.iterate("eigh",
            [&](int64_t first, int64_t last) { step_symmetric(t, first, last, rows_of(basis)); });
  t.sort_into(values, scale, 1, {rows_of(basis)});
  reflect_back(reflections, rows_of(basis), n);
}

// The rows of `columns` are a matrix's columns. They become r's, and the rows of q are q's columns.
void orthogonalize_rows(const MatrixPart& columns, MatrixPart q) {
  const Matrix<double> a = rows_of(columns);
  std::vector<Reflection> reflections;
  for (int64_t top = 0; top < columns.rows(); top += reflected_rows) {
    const int64_t bottom = std::min(top + reflected_rows, columns.rows());
    for (int64_t j = 0; j < std::min(bottom, q.rows()); ++j) {
      if (j >= top) reflections.emplace_back(a.at(j), j, columns.cols());
      for (int64_t i = std::max(top, j + 1); i < bottom; ++i) reflections[j].apply_to(a.at(i));
    }
  }
  q.setIdentity();
  reflect_back(reflections, rows_of(q), q.rows());
  for (const Reflection& each : reflections) {
    std::fill(each.v, each.v + (each.end - each.first), 0);
    *each.v = each.length;
  }
}

}  // namespace

void run(const SingularValues& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const bool is_tall = x.shape()[-2] > x.shape()[-1];
  const MatrixStack matrices(is_tall ? transposed(x) : x);
  const Array long_rows = is_tall ? transposed(*outputs[0]) : *outputs[2];
  const Array short_rows = is_tall ? *outputs[2] : transposed(*outputs[0]);
  const Array values_as_rows = outputs[1]->expand_dims(outputs[1]->rank() - 1);
  const MatrixStack u(long_rows.shape());
  const MatrixStack values(values_as_rows.shape());
  const MatrixStack v(short_rows.shape());
  matrices.for_each([&](int64_t index) {
    const double scale = normalize("svd", x, matrices[index], index);
    decompose_wide(matrices[index], scale, u[index], values[index].data(), v[index]);
  });
  u.copy_to(long_rows);
  values.copy_to(values_as_rows);
  v.copy_to(short_rows);
}

void run(const Orthogonalize& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack columns(transposed(*inputs[0]));
  const MatrixStack q(transposed(*outputs[0]).shape());
  columns.for_each([&](int64_t index) { orthogonalize_rows(columns[index], q[index]); });
  q.copy_to(transposed(*outputs[0]));
  copy(transposed(*outputs[1]),
       columns.array().slice(inputs[0]->rank() - 1, 0, outputs[0]->shape()[-1]));
}

void run(const Eigenvalues& /*instruction*/, Operands inputs, Operands outputs) {
  const MatrixStack matrices(transposed(*inputs[0]));
  const Array values_as_rows = outputs[0]->expand_dims(outputs[0]->rank() - 1);
  const MatrixStack values(values_as_rows.shape());
  const MatrixStack bases(outputs[1]->shape());
  matrices.for_each([&](int64_t index) {
    matrices[index].triangularView<spool_eigen::StrictlyLower>().setZero();
    const double scale = normalize("eigh", *inputs[0], matrices[index], index);
    decompose_symmetric(matrices[index], scale, values[index].data(), bases[index]);
  });
  values.copy_to(values_as_rows);
  bases.copy_to(transposed(*outputs[1]));
}

}  // namespace spool::detail::kernels::cpu
