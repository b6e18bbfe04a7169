// The inner loops of the reductions on float32 and float64.
#pragma once

#include <spool/core/kernels/cpu/elementwise/math-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

#include <algorithm>
#include <tuple>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class T>
Plane row_of(const Plane& plane, int64_t row) {
  return {reinterpret_cast<std::byte*>(plane.row<T>(row)), 0, plane.column_stride};
}

// I are the indices of the inputs, whose product is what is reduced.
template <Reducer Kind, class T, Along First, Along Second, size_t... I>
class Reduction {
  using V = Vector<T>;
  using Planes = std::array<Plane, sizeof...(I)>;
  template <size_t Index>
  using Input = Row<T, Index == 0 ? First : Second>;

 public:
  static void run(const Slab& slab) {
    const Plane& out = slab.planes[0];
    if (out.column_stride == 0) return along_rows(slab);
    if (out.row_stride != 0) return into_rows(slab);
    const bool flat =
        ((slab.planes[I + 1].row_stride == slab.planes[I + 1].column_stride * slab.columns) && ...);
    if (flat && is_narrow(slab.columns) && slab.rows >= 4 * lanes<T>)
      return down_narrow_columns(slab);
    if (is_short<T>(slab.columns)) return down_short_columns(slab);
    down_columns(slab);
  }

 private:
  static V neutral() { return hn::Set(Tag<T>(), identity<T>(Kind)); }

  template <class W>
  static W combine(W a, W b) {
    if constexpr (Kind == Reducer::max) return maximum(a, b);
    if constexpr (Kind == Reducer::min) return minimum(a, b);
    return Kind == Reducer::product ? a * b : a + b;
  }

  static T combine(T a, T b) {
    return hn::GetLane(combine(hn::Set(Tag<T>(), a), hn::Set(Tag<T>(), b)));
  }

  static T fold(V values) {
    const Tag<T> tag;
    if constexpr (Kind == Reducer::product) {
      std::array<T, lanes<T>> factors;
      store(values, factors.data());
      T all = 1;
      for (const T factor : factors) all *= factor;
      return all;
    }
    if (Kind == Reducer::sum || Kind == Reducer::chain || !hn::AllFalse(tag, hn::IsNaN(values))) {
      return hn::GetLane(hn::SumOfLanes(tag, values));
    }
    return hn::GetLane(Kind == Reducer::max ? hn::MaxOfLanes(tag, values)
                                            : hn::MinOfLanes(tag, values));
  }

  template <class W>
  static HWY_INLINE W product(W first, std::same_as<W> auto... second) {
    if constexpr (Kind == Reducer::chain) return unless_zero(first, (first * ... * second));
    return (first * ... * second);
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> term(D tag, const Planes& in, int64_t row, int64_t column) {
    return product(Input<I>(in[I], row).at(column, tag)...);
  }

  // Each row gives one value. Four accumulators hide the latency of an addition. They start
  // afresh from time to time, so that narrow vectors round no worse than wide ones.
  static void along_rows(const Slab& slab) {
    constexpr int64_t longest_chain = 64;
    const int64_t rows = slab.rows, length = slab.columns;
    const Plane totals = slab.plane(0);
    const Planes planes = {slab.plane(I + 1)...};
    for (int64_t row = 0; row < rows; ++row) {
      const std::tuple in = {Input<I>(planes[I], row)...};
      V total = neutral();
      int64_t i = 0;
      while (i + 4 * lanes<T> <= length) {
        V a = neutral();
        V b = a;
        V c = a;
        V d = a;
        const int64_t end = std::min(length, i + longest_chain * 4 * lanes<T>);
        for (; i + 4 * lanes<T> <= end; i += 4 * lanes<T>) {
          (std::get<I>(in).template look_ahead_of<4 * lanes<T>>(i), ...);
          a = combine(a, product(std::get<I>(in).at(i)...));
          b = combine(b, product(std::get<I>(in).at(i + lanes<T>)...));
          c = combine(c, product(std::get<I>(in).at(i + 2 * lanes<T>)...));
          d = combine(d, product(std::get<I>(in).at(i + 3 * lanes<T>)...));
        }
        total = combine(total, combine(combine(a, b), combine(c, d)));
      }
      for (; i + lanes<T> <= length; i += lanes<T>)
        total = combine(total, product(std::get<I>(in).at(i)...));
      if (i < length)
        total = combine(
            total, leftover_lanes(product(std::get<I>(in).last(length)...), neutral(), length));
      T& out = *totals.row<T>(row);
      out = combine(out, fold(total));
    }
  }

  // Combines a band of rows into some vectors of the output, in registers.
  template <int Count>
  static HWY_INLINE void down_band(T* out, const Planes& in, int64_t first, int64_t last,
                                   int64_t column) {
    std::array<V, Count> totals;
#pragma GCC unroll 4
    for (int j = 0; j < Count; ++j) totals[j] = term(Tag<T>(), in, first, column + j * lanes<T>);
    for (int64_t row = first + 1; row < last; ++row) {
#pragma GCC unroll 4
      for (int j = 0; j < Count; ++j)
        totals[j] = combine(totals[j], term(Tag<T>(), in, row, column + j * lanes<T>));
    }
#pragma GCC unroll 4
    for (int j = 0; j < Count; ++j) {
      T* to = out + column + j * lanes<T>;
      store(combine(load(to), totals[j]), to);
    }
  }

  // Each column gives one value. The bands are low, so that memory is read almost in order.
  static void down_columns(const Slab& slab) {
    constexpr int64_t band = 8;
    const int64_t length = slab.columns;
    const std::array in = {slab.planes[I + 1]...};
    for (int64_t first = 0; first < slab.rows; first += band) {
      const int64_t last = std::min(first + band, slab.rows);
      T* out = slab.planes[0].row<T>(first);
      int64_t i = 0;
      for (; i + 4 * lanes<T> <= length; i += 4 * lanes<T>) down_band<4>(out, in, first, last, i);
      for (; i + lanes<T> <= length; i += lanes<T>) down_band<1>(out, in, first, last, i);
      if (i == length) continue;
      V total = neutral();
      for (int64_t row = first; row < last; ++row)
        total = combine(total, product(Input<I>(in[I], row).last(length)...));
      store_last(combine(load_last(out, length), leftover_lanes(total, neutral(), length)), out,
                 length);
    }
  }

  // A band of rows, four at a time so that the additions need not wait for each other.
  template <class D>
  static HWY_INLINE hn::Vec<D> down_short_band(D tag, const Planes& in, int64_t first, int64_t last,
                                               int64_t column) {
    const auto at = [&](int64_t row) HWY_ATTR { return term(tag, in, row, column); };
    auto total = hn::Set(tag, identity<T>(Kind));
    int64_t row = first;
    for (; row + 4 <= last; row += 4)
      total =
          combine(total, combine(combine(at(row), at(row + 1)), combine(at(row + 2), at(row + 3))));
    for (; row < last; ++row) total = combine(total, at(row));
    return total;
  }

  HWY_FLATTEN static void down_short_columns(const Slab& slab) {
    constexpr int64_t band = 32;
    const std::array in = {slab.planes[I + 1]...};
    T* out = slab.planes[0].row<T>(0);
    cover_short_rows(Tag<T>(), slab.columns, [&](auto tag, auto... columns) HWY_ATTR {
      for (int64_t first = 0; first < slab.rows; first += band) {
        const int64_t last = std::min(first + band, slab.rows);
        store_each(tag, out,
                   Placed{columns, combine(hn::LoadU(tag, out + columns),
                                           down_short_band(tag, in, first, last, columns))}...);
      }
    });
  }

  // The reduced axes are all outside the slab, so each element has an output of its own.
  HWY_FLATTEN static void into_rows(const Slab& slab) {
    const int64_t rows = slab.rows;
    const int64_t columns = slab.columns;
    const Plane out = slab.planes[0];
    const std::array in = {slab.planes[I + 1]...};
    if (!is_short<T>(columns)) {
      for (int64_t row = 0; row < rows; ++row)
        down_columns({1, columns, {row_of<T>(out, row), row_of<T>(in[I], row)...}});
      return;
    }
    cover_short_rows(Tag<T>(), columns, [&](auto tag, auto... starts) HWY_ATTR {
      for (int64_t row = 0; row < rows; ++row) {
        T* to = out.row<T>(row);
        store_each(
            tag, to,
            Placed{starts, combine(hn::LoadU(tag, to + starts), term(tag, in, row, starts))}...);
      }
    });
  }

  // As many narrow rows as there are lanes make one wide row of whole vectors.
  static void down_narrow_columns(const Slab& slab) {
    std::array<T, narrow_limit * lanes<T>> totals;
    const int64_t width = slab.columns * lanes<T>;
    std::fill_n(totals.begin(), width, identity<T>(Kind));

    Slab wide{slab.rows / lanes<T>, width, slab.planes};
    wide.planes[0].data = reinterpret_cast<std::byte*>(totals.data());
    ((wide.planes[I + 1].row_stride *= lanes<T>), ...);
    down_columns(wide);

    ((wide.planes[I + 1].data += wide.rows * wide.planes[I + 1].row_stride * sizeof(T)), ...);
    down_columns({1, slab.rows % lanes<T> * slab.columns, wide.planes});

    T* out = slab.planes[0].row<T>(0);
    for (int64_t column = 0; column < slab.columns; ++column) {
      for (int64_t i = column; i < width; i += slab.columns)
        out[column] = combine(out[column], totals[i]);
    }
  }
};

template <Reducer Kind, class T>
constexpr SlabKernel of_any_rows = Reduction<Kind, T, Along::either, Along::either, 0>::run;

// Every broadcast gradient is a sum or a dot, so their usual layouts have loops of their own.
template <class T>
void sum_slab(const Slab& slab) {
  if (slab.planes[1].column_stride == 0) return of_any_rows<Reducer::sum, T>(slab);
  Reduction<Reducer::sum, T, Along::dense, Along::dense, 0>::run(slab);
}

template <class T>
void dot_slab(const Slab& slab) {
  using enum Along;
  if (slab.planes[1].column_stride == 0)
    return Reduction<Reducer::sum, T, constant, either, 0, 1>::run(slab);
  if (slab.planes[2].column_stride == 0)
    return Reduction<Reducer::sum, T, dense, constant, 0, 1>::run(slab);
  Reduction<Reducer::sum, T, dense, dense, 0, 1>::run(slab);
}

// A plain dot is quicker, and gives the same unless it gives a NaN. So where the outputs are few
// enough to be put back, that is tried first.
template <class T>
void chain_slab(const Slab& slab) {
  const Plane& out = slab.planes[0];
  const int64_t rows = out.row_stride == 0 ? 1 : slab.rows;
  const int64_t columns = out.column_stride == 0 ? 1 : slab.columns;
  std::array<T, 1024> before;
  if (rows * columns <= std::min(std::ssize(before), slab.rows * slab.columns / 32)) {
    const auto for_each_output = [&](const auto& visit) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i) visit(out.row<T>(row)[i], before[row * columns + i]);
      }
    };
    for_each_output([](T now, T& kept) { kept = now; });
    dot_slab<T>(slab);
    bool has_nan = false;
    for_each_output([&](T now, T /*kept*/) { has_nan |= std::isnan(now); });
    if (!has_nan) return;
    for_each_output([](T& now, T kept) { now = kept; });
  }
  using enum Along;
  if (slab.planes[1].column_stride == 0)
    return Reduction<Reducer::chain, T, constant, either, 0, 1>::run(slab);
  if (slab.planes[2].column_stride == 0)
    return Reduction<Reducer::chain, T, dense, constant, 0, 1>::run(slab);
  Reduction<Reducer::chain, T, dense, dense, 0, 1>::run(slab);
}

template <class T>
SlabKernel find_kernel(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum: return sum_slab<T>;
    case Reducer::dot: return dot_slab<T>;
    case Reducer::chain: return chain_slab<T>;
    case Reducer::product: return of_any_rows<Reducer::product, T>;
    case Reducer::max: return of_any_rows<Reducer::max, T>;
    case Reducer::min: return of_any_rows<Reducer::min, T>;
  }
  return nullptr;
}

SlabKernel find_reducer(Reducer reducer, DType dtype) {
  return dispatch_floating(dtype, [&]<class T>() { return find_kernel<T>(reducer); });
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
