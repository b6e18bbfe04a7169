// Products that are too thin or too small to repay packing.
#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int lines_at_once = 8;

template <class T, class B>
HWY_INLINE Vector<T> load_as(const B* from) {
  if constexpr (std::same_as<B, BFloat16>) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, Tag<T>>(), &from->bits);
    return hn::BitCast(Tag<T>(), hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), bits)));
  } else if constexpr (std::same_as<B, Float16> &&
                       (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ||
                        HWY_TARGET == HWY_NEON)) {
    const hn::Rebind<hwy::float16_t, Tag<T>> half;
    return hn::PromoteTo(Tag<T>(), hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::same_as<B, Float16>) {
    std::array<T, lanes<T>> wide;
    std::ranges::transform(from, from + lanes<T>, wide.begin(), &Float16::widened);
    return load(wide.data());
  } else {
    return load(from);
  }
}

template <class T, class B>
HWY_INLINE Vector<T> load_first_as(const B* from, int64_t count) {
  if constexpr (std::same_as<T, B>) {
    return load_first(from, count);
  } else {
    std::array<B, lanes<T>> padded{};
    std::copy_n(from, count, padded.begin());
    return load_as<T>(padded.data());
  }
}

// totals = starts + the sum of each vector's lanes. They are turned as they are added, which takes
// a third of the shuffles that each would take alone.
template <class T>
HWY_INLINE void add_sums_of_lanes(T* totals, const T* starts, const Vector<T>* sums) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < lines_at_once; ++i) totals[i] = starts[i] + hn::GetLane(sums[i]);
#else
  constexpr int in_block = 16 / sizeof(T);
  const auto zip = [](auto a, auto b) HWY_ATTR {
    const hn::DFromV<decltype(a)> tag;
    return hn::InterleaveLower(tag, a, b) + hn::InterleaveUpper(tag, a, b);
  };
  const auto fold = [](const auto& self, auto x) HWY_ATTR {
    const hn::Half<hn::DFromV<decltype(x)>> half;
    if constexpr (hn::MaxLanes(hn::DFromV<decltype(x)>()) <= in_block) {
      return x;
    } else {
      return self(self, hn::LowerHalf(half, x) + hn::UpperHalf(half, x));
    }
  };
#pragma GCC unroll 4
  for (int i = 0; i < lines_at_once; i += in_block) {
    const Vector<T>* own = sums + i;
    const auto block = fold(
        fold, in_block == 2 ? zip(own[0], own[1])
                            : zip(zip(own[0], own[in_block / 2]), zip(own[1], own[in_block - 1])));
    const hn::DFromV<std::remove_const_t<decltype(block)>> tag;
    hn::StoreU(block + hn::LoadU(tag, starts + i), tag, totals + i);
  }
#endif
}

// The dot products of several lines with one vector, which is loaded once for them all. The lines
// that come next lie `ahead`.
template <class T, class B>
HWY_INLINE void add_dots(T* totals, const B* const* lines, int64_t ahead, const T* vector,
                         int64_t begin, int64_t end) {
  Vector<T> sums[lines_at_once];
#pragma GCC unroll 8
  for (Vector<T>& sum : sums) sum = hn::Zero(Tag<T>());
  int64_t k = begin;
  for (; k + lanes<T> <= end; k += lanes<T>) {
#pragma GCC unroll 8
    for (int i = 0; i < lines_at_once; ++i) {
      sums[i] = hn::MulAdd(load_as<T>(lines[i] + k), load(vector + k), sums[i]);
      __builtin_prefetch(lines[i] + k + ahead, 0, 2);
    }
  }
  if (k < end) {
#pragma GCC unroll 8
    for (int i = 0; i < lines_at_once; ++i)
      sums[i] = hn::MulAdd(load_first_as<T>(lines[i] + k, end - k), load_first(vector + k, end - k),
                           sums[i]);
  }
  add_sums_of_lanes(totals, totals, sums);
}

template <class T, class B>
void dot_with_columns(const Product<T, B>& p) {
  for (int64_t first = 0; first < p.columns; first += lines_at_once) {
    const B* lines[lines_at_once];
    T totals[lines_at_once] = {};
    // Spare lines read the last one again.
    for (int i = 0; i < lines_at_once; ++i)
      lines[i] = p.b.at(0, std::min(first + i, p.columns - 1));
    const int64_t ahead =
        first + 2 * lines_at_once <= p.columns ? lines_at_once * p.b.column_stride : 0;
    for (int64_t k = 0; k < p.depth; k += block_depth * lanes<T>)
      add_dots(totals, lines, ahead, p.a.data, k, std::min(p.depth, k + block_depth * lanes<T>));
    if (first + lines_at_once <= p.columns && p.out.column_stride == 1 && p.bias && !p.adds) {
      for (int i = 0; i < lines_at_once; ++i) totals[i] += p.bias[first + i];
      std::copy_n(totals, lines_at_once, p.out.at(0, first));
      continue;
    }
    for (int64_t i = first; i < std::min(first + lines_at_once, p.columns); ++i) {
      T& out = *p.out.at(0, i);
      const T total = totals[i - first] + (p.bias ? p.bias[i] : 0);
      out = p.adds ? out + total : total;
    }
  }
}

// sums += Count rows of b, each times its element of a.
template <int Count, class T, class B>
HWY_INLINE void add_rows(T* sums, const Product<T, B>& p, int64_t first) {
  const B* lines[Count];
  Vector<T> factors[Count];
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) {
    lines[i] = p.b.at(first + i);
    factors[i] = hn::Set(Tag<T>(), p.a.data[first + i]);
  }
  const int64_t ahead = first + 2 * Count <= p.depth ? Count * p.b.row_stride : 0;
  int64_t column = 0;
  for (; column + lanes<T> <= p.columns; column += lanes<T>) {
    Vector<T> sum = load(sums + column);
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
      sum = hn::MulAdd(factors[i], load_as<T>(lines[i] + column), sum);
      __builtin_prefetch(lines[i] + column + ahead, 0, 2);
    }
    store(sum, sums + column);
  }
  for (int i = 0; column < p.columns && i < Count; ++i) {
    const Vector<T> rest = load_first_as<T>(lines[i] + column, p.columns - column);
    store(hn::MulAdd(factors[i], rest, load(sums + column)), sums + column);
  }
}

template <class T, class B>
void add_up_rows(const Product<T, B>& whole) {
  constexpr int64_t widest = 4096;
  T sums[widest];
  for (int64_t column = 0; column < whole.columns; column += widest) {
    const Product<T, B> p = whole.part(0, 1, column, widest);
    for (int64_t start = 0; start < p.depth; start += block_depth) {
      std::fill_n(sums, divide_up(p.columns, lanes<T>) * lanes<T>, 0);
      if (start == 0 && p.bias) std::copy_n(p.bias, p.columns, sums);
      const int64_t end = std::min(start + block_depth, p.depth);
      int64_t k = start;
      for (; k + lines_at_once <= end; k += lines_at_once) add_rows<lines_at_once>(sums, p, k);
      for (; k < end; ++k) add_rows<1>(sums, p, k);
      const bool adds = p.adds || start > 0;
      for (int64_t i = 0; i < p.columns; ++i)
        *p.out.at(0, i) = adds ? *p.out.at(0, i) + sums[i] : sums[i];
    }
  }
}

template <class T, class B>
void one_row(const Product<T, B>& p) {
  p.b.row_stride == 1 && (p.depth > 1 || p.b.column_stride != 1) ? dot_with_columns(p)
                                                                 : add_up_rows(p);
}

// The same into a dense row, for a matrix that lies in the cache and has dense columns or one row.
template <class T>
HWY_FLATTEN void one_small_row(const Slab& slab) {
  static constexpr T zeros[lines_at_once] = {};
  const Product<T> p = product_of_call<T>(slab);
  const T* const starts = p.adds ? p.out.data : p.bias;
  if (p.depth == 1 && p.b.column_stride == 1) {
    for (int64_t i = 0; i < p.columns; i += lanes<T>) {
      const int64_t count = p.columns - i;
      const Vector<T> start = starts ? load_up_to(starts + i, count) : hn::Zero(Tag<T>());
      store_up_to(hn::MulAdd(hn::Set(Tag<T>(), *p.a.data), load_up_to(p.b.data + i, count), start),
                  p.out.data + i, count);
    }
    return;
  }
  for (int64_t first = 0; first < p.columns; first += lines_at_once) {
    const int64_t count = std::min<int64_t>(lines_at_once, p.columns - first);
    const T* const block = p.b.at(0, first);
    Vector<T> sums[lines_at_once];
    const auto add_terms = [&](int64_t k, const auto& read) HWY_ATTR {
      const Vector<T> factor = read(p.a.data + k);
#pragma GCC unroll 8
      for (int i = 0; i < lines_at_once; ++i) {
        if (i < count)
          sums[i] = hn::MulAdd(read(block + i * p.b.column_stride + k), factor, sums[i]);
      }
    };
#pragma GCC unroll 8
    for (Vector<T>& sum : sums) sum = hn::Zero(Tag<T>());
    int64_t k = 0;
    for (; k + lanes<T> <= p.depth; k += lanes<T>)
      add_terms(k, [](const T* from) HWY_ATTR { return load(from); });
    if (k < p.depth)
      add_terms(k, [&](const T* from) HWY_ATTR { return load_first(from, p.depth - k); });
    if (count == lines_at_once) {
      add_sums_of_lanes(p.out.data + first, starts ? starts + first : zeros, sums);
      continue;
    }
    T totals[lines_at_once];
    add_sums_of_lanes(totals, zeros, sums);
    for (int64_t i = 0; i < count; ++i)
      p.out.data[first + i] = totals[i] + (starts ? starts[first + i] : 0);
  }
}

// A strip of b's columns is copied into vectors, so it may have any strides.
template <class T>
void tiny(Product<T> p, ProductRun run) {
  for (int64_t column = 0; column < p.columns; column += lanes<T>) {
    const int64_t width = std::min(lanes<T>, p.columns - column);
    const Vector<T> bias = p.bias ? load_first(p.bias + column, width) : hn::Zero(Tag<T>());
    T strip[tiny_side][lanes<T>] = {};
    for (int64_t index = 0; index < run.count; ++index) {
      const T* b = p.b.at(0, column) + index * run.b;
      int64_t b_stride = p.b.row_stride;
      if (p.b.column_stride != 1) {
        for (int64_t k = 0; k < p.depth; ++k) {
          for (int64_t j = 0; j < width; ++j) strip[k][j] = b[k * b_stride + j * p.b.column_stride];
        }
        b = strip[0];
        b_stride = lanes<T>;
      }
      for (int64_t row = 0; row < p.rows; ++row) {
        const T* a = p.a.at(row) + index * run.a;
        T* out = p.out.at(row, column) + index * run.out;
        Vector<T> sum = bias;
        for (int64_t k = 0; k < p.depth; ++k)
          sum = hn::MulAdd(hn::Set(Tag<T>(), a[k * p.a.column_stride]),
                           load_first(b + k * b_stride, width), sum);
        store_first(p.adds ? sum + load_first(out, width) : sum, out, width);
      }
    }
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
