#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// A term is a formula on rows of n elements. It gets one of these, to load the same vector of each.
struct At {
  int64_t column;

  template <class T>
  HWY_INLINE Vector<T> operator()(const T* row) const {
    return load(row + column);
  }
};

struct AtEnd {
  int64_t n;

  template <class T>
  HWY_INLINE Vector<T> operator()(const T* row) const {
    return load_last(row, n);
  }
};

// The last vector overlaps the others and is worked out first, so the term may read `out`.
template <class T, class Term>
HWY_INLINE void write_row(T* out, int64_t n, const Term& term) {
  const Vector<T> last = term(AtEnd{n});
  for (int64_t i = 0; i + lanes<T> < n; i += lanes<T>) store(term(At{i}), out + i);
  store_last(last, out, n);
}

template <class T, class Term>
HWY_INLINE T row_mean(int64_t n, const Term& term) {
  constexpr int64_t block = 64 * lanes<T>;
  const Vector<T> zero = hn::Zero(Tag<T>());
  const int64_t whole = n - n % lanes<T>;
  Vector<T> sum = whole < n ? leftover_lanes(term(AtEnd{n}), zero, n) : zero;
  double total = 0;
  for (int64_t start = 0; start < n; start += block, sum = zero) {
    const int64_t end = std::min(start + block, whole);
    int64_t i = start;
    // In fours, so that the additions need not all wait for each other.
    for (; i + 4 * lanes<T> <= end; i += 4 * lanes<T>) {
      sum = sum + (term(At{i}) + term(At{i + lanes<T>}) +
                   (term(At{i + 2 * lanes<T>}) + term(At{i + 3 * lanes<T>})));
    }
    for (; i < end; i += lanes<T>) sum = sum + term(At{i});
    total += hn::GetLane(hn::SumOfLanes(Tag<T>(), sum));
  }
  return static_cast<T>(total / static_cast<double>(n));
}

// A row's statistics.
template <class T>
struct Standardizer {
  T mean = 0;
  T leftover = 0;
  T scale = 1;

  HWY_INLINE Vector<T> deviation(Vector<T> x) const {
    return x - hn::Set(Tag<T>(), mean) - hn::Set(Tag<T>(), leftover);
  }
  HWY_INLINE Vector<T> operator()(Vector<T> x) const {
    return deviation(x) * hn::Set(Tag<T>(), scale);
  }
};

// Returns whether the squares stayed in range.
template <class T>
bool normalize_row(T* y, T* statistics, const T* x, const T* weight, const T* bias, int64_t n,
                   bool centred, T eps) {
  Standardizer<T> standard;
  if (centred) {
    standard.mean = row_mean<T>(n, [&](auto at) HWY_ATTR { return at(x); });
    standard.leftover = row_mean<T>(n, [&](auto at) HWY_ATTR { return standard.deviation(at(x)); });
  }
  const T variance = row_mean<T>(n, [&](auto at) HWY_ATTR {
    const Vector<T> deviation = standard.deviation(at(x));
    return deviation * deviation;
  });
  standard.scale = 1 / std::sqrt(variance + eps);
  write_row(y, n,
            [=](auto at) HWY_ATTR { return hn::MulAdd(standard(at(x)), at(weight), at(bias)); });
  std::ranges::copy(std::array{standard.mean, standard.leftover, standard.scale}, statistics);
  return std::isfinite(variance) && !(variance + eps < SquaresRange::of(dtype_of<T>).least);
}

template <class T>
void differentiate_row(T* dx, T* dweight, T* dbias, const T* grad, const T* x, const T* weight,
                       const T* statistics, int64_t n, bool centred) {
  const Standardizer<T> standard{statistics[0], statistics[1], statistics[2]};
  const auto pull = [=](auto at) HWY_ATTR { return at(grad) * at(weight); };
  const T shift = centred ? row_mean<T>(n, pull) : 0;
  const T stretch = row_mean<T>(n, [=](auto at) HWY_ATTR { return pull(at) * standard(at(x)); });
  write_row(dx, n, [=](auto at) HWY_ATTR {
    const Tag<T> tag;
    return hn::NegMulAdd(standard(at(x)), hn::Set(tag, stretch), pull(at) - hn::Set(tag, shift)) *
           hn::Set(tag, standard.scale);
  });
  write_row(dweight, n,
            [=](auto at) HWY_ATTR { return hn::MulAdd(at(grad), standard(at(x)), at(dweight)); });
  write_row(dbias, n, [=](auto at) HWY_ATTR { return at(grad) + at(dbias); });
}

void run_in_vectors(const RowNorm& instruction, Operands inputs, Operands outputs) {
  const int64_t n = inputs[0]->size(1);
  share_out(outputs[1]->size(0), 2 * n, [&](int64_t begin, int64_t end) {
    dispatch_floating(inputs[0]->dtype(), [&]<class T>() {
      for (int64_t row = begin; row < end; ++row) {
        if (normalize_row<T>(outputs[0]->data<T>() + row * n, outputs[1]->data<T>() + row * 3,
                             inputs[0]->data<T>() + row * n, inputs[1]->data<T>(),
                             inputs[2]->data<T>(), n, instruction.centred, instruction.eps))
          continue;
        const Array x = inputs[0]->slice(0, row, 1);
        const Array y = outputs[0]->slice(0, row, 1);
        const Array statistics = outputs[1]->slice(0, row, 1);
        decompose(instruction, {&x, inputs[1], inputs[2]}, {&y, &statistics});
      }
    });
  });
}

void run_in_vectors(const RowNormBackward& instruction, Operands inputs, Operands outputs) {
  const bool centred = instruction.centred;
  const Array& grad = *inputs[0];
  const Array& x = *inputs[1];
  const Array& statistics = *inputs[3];
  const int64_t n = x.size(1);
  const int64_t rows = statistics.size(0);
  // Each block of rows sums the parameters' gradients by itself.
  const int64_t block = std::clamp<int64_t>(grain_for(2 * n), 8, 128);
  const Shape sums = {divide_up(rows, block), n};
  const Array dweight = full(sums, 0, x.dtype(), Device());
  const Array dbias = full(sums, 0, x.dtype(), Device());
  share_out(sums[0], 2 * n * block, [&](int64_t begin, int64_t end) {
    dispatch_floating(x.dtype(), [&]<class T>() {
      for (int64_t row = begin * block; row < std::min(end * block, rows); ++row) {
        const int64_t own = row / block * n;
        differentiate_row<T>(outputs[0]->data<T>() + row * n, dweight.data<T>() + own,
                             dbias.data<T>() + own, grad.data<T>() + row * n, x.data<T>() + row * n,
                             inputs[2]->data<T>(), statistics.data<T>() + row * 3, n, centred);
      }
    });
  });
  const auto add_up = [&](const Array& out, const Array& blocks) {
    const Array row = out.expand_dims(0);
    run(Reduce{Reducer::sum, sums, {0, 1}}, {&blocks}, {&row});
  };
  add_up(*outputs[1], dweight);
  add_up(*outputs[2], dbias);
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
