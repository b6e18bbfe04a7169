#pragma once

// The two orthogonal steps that the decompositions are made of. Both work on dense rows.
#include <spool/core/kernels/cpu/vectors.h>

#include <cmath>
#include <vector>

namespace spool::detail::kernels::cpu {

/// Householder's I - tau v v', on the elements of a row from `first` up to `end`.
struct Reflection {
  /// The one that leaves only `length` of those elements, in the first place. They become its v.
  Reflection(double* row, int64_t from, int64_t to)
      : v(row + from), first(from), end(to), length(*v) {
    double largest = 0;
    for (int64_t i = 1; i < end - first; ++i) largest = std::max(largest, std::abs(v[i]));
    if (largest != 0) {
      // So that no square overflows or underflows. A power of two changes no digit.
      const int exponent = std::clamp(std::ilogb(std::max(largest, std::abs(*v))), -1022, 1022);
      const double scale = std::ldexp(1.0, -exponent);
      for (int64_t i = 0; i < end - first; ++i) v[i] *= scale;
      const double norm = std::sqrt(vectors().dot(v, v, end - first)) * (*v >= 0 ? -1 : 1);
      tau = (norm - *v) / norm;
      length = norm / scale;
      const double factor = 1 / (*v - norm);
      for (int64_t i = 1; i < end - first; ++i) v[i] *= factor;
    }
    *v = 1;
  }

  void apply_to(double* row) const {
    const double factor = tau * vectors().dot(v, row + first, end - first);
    if (factor != 0) vectors().add_multiple(row + first, -factor, v, end - first);
  }

  double* v;
  int64_t first, end;
  double length, tau = 0;
};

/// So many rows stay in the cache while all the reflections pass by.
inline constexpr int64_t reflected_rows = 16;

/// Multiplies each of `count` rows by the product of the reflections, which takes the last first.
inline void reflect_back(const std::vector<Reflection>& reflections, Matrix<double> rows,
                         int64_t count) {
  for (int64_t top = 0; top < count; top += reflected_rows) {
    for (size_t j = reflections.size(); j-- > 0;) {
      for (int64_t i = top; i < std::min(top + reflected_rows, count); ++i)
        reflections[j].apply_to(rows.at(i));
    }
  }
}

/// Givens' rotation, which turns (a, b) into (length, 0).
struct Rotation {
  Rotation(double a, double b) : length(std::sqrt(a * a + b * b)) {
    if (length < 1e-140) length = std::hypot(a, b);
    if (length > std::numeric_limits<double>::min())
      cosine = a / length, sine = b / length;
    else
      length = a;
  }

  void apply_to(double& a, double& b) const {
    const double was = a;
    a = cosine * was + sine * b;
    b = cosine * b - sine * was;
  }

  double length, cosine = 1, sine = 0;
};

}  // namespace spool::detail::kernels::cpu
