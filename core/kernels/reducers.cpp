// The inner loops of the reductions on float32 and float64.
#include <spool/core/kernels/reducer.h>

#include <algorithm>
#include <tuple>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/reducers.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

template <class T>
Plane row_of(const Plane& plane, int64_t row) {
  return {reinterpret_cast<std::byte*>(plane.row<T>(row)), 0, plane.column_stride};
}

// I are the indices of the inputs, whose product is what is reduced.
template <Reducer Kind, class T, Along First, Along Second, size_t... I>
class Reduction {
  using V = Vector<T>;
  template <size_t Index>
  using Input = Row<T, Index == 0 ? First : Second>;

 public:
  static void run(const Tile& tile) {
    const Plane& out = tile.planes[0];
    if (out.column_stride == 0) return along_rows(tile);
    if (out.row_stride != 0) return into_rows(tile);
    const bool flat =
        ((tile.planes[I + 1].row_stride == tile.planes[I + 1].column_stride * tile.columns) && ...);
    if (flat && is_narrow(tile.columns) && tile.rows >= 4 * lanes<T>)
      return down_narrow_columns(tile);
    down_columns(tile);
  }

 private:
  static V neutral() { return hn::Set(Tag<T>(), identity<T>(Kind)); }

  static V combine(V a, V b) {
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
      T product = 1;
      for (const T factor : factors) product *= factor;
      return product;
    }
    if (Kind == Reducer::sum || !hn::AllFalse(tag, hn::IsNaN(values))) {
      return hn::GetLane(hn::SumOfLanes(tag, values));
    }
    return hn::GetLane(Kind == Reducer::max ? hn::MaxOfLanes(tag, values)
                                            : hn::MinOfLanes(tag, values));
  }

  // Each row gives one value. Four accumulators hide the latency of an addition.
  static void along_rows(const Tile& tile) {
    const int64_t length = tile.columns;
    for (int64_t row = 0; row < tile.rows; ++row) {
      const std::tuple in = {Input<I>(tile.planes[I + 1], row)...};
      V a = neutral();
      V b = a;
      V c = a;
      V d = a;
      int64_t i = 0;
      for (; i + 4 * lanes<T> <= length; i += 4 * lanes<T>) {
        a = combine(a, (std::get<I>(in).at(i) * ...));
        b = combine(b, (std::get<I>(in).at(i + lanes<T>) * ...));
        c = combine(c, (std::get<I>(in).at(i + 2 * lanes<T>) * ...));
        d = combine(d, (std::get<I>(in).at(i + 3 * lanes<T>) * ...));
      }
      for (; i + lanes<T> <= length; i += lanes<T>) a = combine(a, (std::get<I>(in).at(i) * ...));
      if (i < length)
        b = combine(b, leftover_lanes((std::get<I>(in).last(length) * ...), neutral(), length));
      T& out = *tile.planes[0].row<T>(row);
      out = combine(out, fold(combine(combine(a, b), combine(c, d))));
    }
  }

  // Each column gives one value. A band of rows is combined in registers before it is stored.
  static void down_columns(const Tile& tile) {
    const int64_t length = tile.columns;
    const int64_t band = length <= narrow_limit * lanes<T> ? 32 : 8;
    const std::array in = {tile.planes[I + 1]...};
    for (int64_t first = 0; first < tile.rows; first += band) {
      const int64_t last = std::min(first + band, tile.rows);
      T* out = tile.planes[0].row<T>(first);
      int64_t i = 0;
      for (; i + lanes<T> <= length; i += lanes<T>) {
        V total = (Input<I>(in[I], first).at(i) * ...);
        for (int64_t row = first + 1; row < last; ++row)
          total = combine(total, (Input<I>(in[I], row).at(i) * ...));
        store(combine(load(out + i), total), out + i);
      }
      if (i == length) continue;
      V total = neutral();
      for (int64_t row = first; row < last; ++row)
        total = combine(total, (Input<I>(in[I], row).last(length) * ...));
      store_last(combine(load_last(out, length), leftover_lanes(total, neutral(), length)), out,
                 length);
    }
  }

  // The reduced axes are all outside the tile, so each element has an output of its own.
  static void into_rows(const Tile& tile) {
    const auto [rows, columns, planes] = tile;
    if (!is_short<T>(columns)) {
      for (int64_t row = 0; row < rows; ++row) {
        down_columns({1, columns, {row_of<T>(planes[0], row), row_of<T>(planes[I + 1], row)...}});
      }
      return;
    }
    for (int64_t i = 0; i < columns; i += lanes<T>) {
      for (int64_t row = 0; row < rows; ++row) {
        T* out = planes[0].template row<T>(row) + i;
        store(combine(load(out), (Input<I>(planes[I + 1], row).at(i) * ...)), out);
      }
    }
  }

  // As many narrow rows as there are lanes make one wide row of whole vectors.
  static void down_narrow_columns(const Tile& tile) {
    std::array<T, narrow_limit * lanes<T>> totals;
    const int64_t width = tile.columns * lanes<T>;
    std::fill_n(totals.begin(), width, identity<T>(Kind));

    Tile wide{tile.rows / lanes<T>, width, tile.planes};
    wide.planes[0].data = reinterpret_cast<std::byte*>(totals.data());
    ((wide.planes[I + 1].row_stride *= lanes<T>), ...);
    down_columns(wide);

    ((wide.planes[I + 1].data += wide.rows * wide.planes[I + 1].row_stride * sizeof(T)), ...);
    down_columns({1, tile.rows % lanes<T> * tile.columns, wide.planes});

    T* out = tile.planes[0].row<T>(0);
    for (int64_t column = 0; column < tile.columns; ++column) {
      for (int64_t i = column; i < width; i += tile.columns)
        out[column] = combine(out[column], totals[i]);
    }
  }
};

template <Reducer Kind, class T>
constexpr TileKernel of_any_rows = Reduction<Kind, T, Along::either, Along::either, 0>::run;

// Every broadcast gradient is a sum or a dot, so their usual layouts have loops of their own.
template <class T>
void sum_tile(const Tile& tile) {
  if (tile.planes[1].column_stride == 0) return of_any_rows<Reducer::sum, T>(tile);
  Reduction<Reducer::sum, T, Along::dense, Along::dense, 0>::run(tile);
}

template <class T>
void dot_tile(const Tile& tile) {
  using enum Along;
  if (tile.planes[1].column_stride == 0)
    return Reduction<Reducer::sum, T, constant, either, 0, 1>::run(tile);
  if (tile.planes[2].column_stride == 0)
    return Reduction<Reducer::sum, T, dense, constant, 0, 1>::run(tile);
  Reduction<Reducer::sum, T, dense, dense, 0, 1>::run(tile);
}

template <class T>
TileKernel find_kernel(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum: return sum_tile<T>;
    case Reducer::dot: return dot_tile<T>;
    case Reducer::product: return of_any_rows<Reducer::product, T>;
    case Reducer::max: return of_any_rows<Reducer::max, T>;
    case Reducer::min: return of_any_rows<Reducer::min, T>;
  }
  return nullptr;
}

TileKernel find_reducer(Reducer reducer, DType dtype) {
  return dtype == DType::f32 ? find_kernel<float>(reducer) : find_kernel<double>(reducer);
}

}  // namespace
}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::detail::kernels {

HWY_EXPORT(find_reducer);

TileKernel vector_kernel(Reducer reducer, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_reducer)(reducer, dtype);
}

}  // namespace spool::detail::kernels
#endif
