// The inner loops of the reductions on float32 and float64.
#include <spool/core/kernels/reducer.h>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/core/kernels/reducers.cpp"
#include <hwy/foreach_target.h>
#include <spool/core/kernels/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {
namespace {

// I are the indices of the inputs, whose product is what is reduced.
template <Reducer Kind, class T, size_t... I>
class Reduction {
  using V = Vector<T>;

 public:
  HWY_FLATTEN static void run(const Tile& tile) {
    const Plane& out = tile.planes[0];
    if (out.column_stride == 0) return along_rows(tile);
    if (out.row_stride != 0) return down_columns(tile, 1);
    const bool flat =
        ((tile.planes[I + 1].row_stride == tile.planes[I + 1].column_stride * tile.columns) && ...);
    if (flat && is_narrow(tile.columns) && tile.rows >= 4 * lanes<T>)
      return down_narrow_columns(tile);
    down_columns(tile, 8);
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
      const std::array in = {Row<T>(tile.planes[I + 1], row)...};
      V a = neutral();
      V b = a;
      V c = a;
      V d = a;
      int64_t i = 0;
      for (; i + 4 * lanes<T> <= length; i += 4 * lanes<T>) {
        a = combine(a, (in[I].at(i) * ...));
        b = combine(b, (in[I].at(i + lanes<T>) * ...));
        c = combine(c, (in[I].at(i + 2 * lanes<T>) * ...));
        d = combine(d, (in[I].at(i + 3 * lanes<T>) * ...));
      }
      for (; i + lanes<T> <= length; i += lanes<T>) a = combine(a, (in[I].at(i) * ...));
      if (i < length) b = combine(b, leftover_lanes((in[I].last(length) * ...), neutral(), length));
      T& out = *tile.planes[0].row<T>(row);
      out = combine(out, fold(combine(combine(a, b), combine(c, d))));
    }
  }

  // Each column gives one value. A band of rows is combined in registers before it is stored.
  static void down_columns(const Tile& tile, int64_t band) {
    const int64_t length = tile.columns;
    const std::array in = {tile.planes[I + 1]...};
    for (int64_t first = 0; first < tile.rows; first += band) {
      const int64_t last = std::min(first + band, tile.rows);
      T* out = tile.planes[0].row<T>(first);
      int64_t i = 0;
      for (; i + lanes<T> <= length; i += lanes<T>) {
        V total = (Row<T>(in[I], first).at(i) * ...);
        for (int64_t row = first + 1; row < last; ++row)
          total = combine(total, (Row<T>(in[I], row).at(i) * ...));
        store(combine(load(out + i), total), out + i);
      }
      if (i == length) continue;
      V total = neutral();
      for (int64_t row = first; row < last; ++row)
        total = combine(total, (Row<T>(in[I], row).last(length) * ...));
      store_last(combine(load_last(out, length), leftover_lanes(total, neutral(), length)), out,
                 length);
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
    down_columns(wide, 8);

    ((wide.planes[I + 1].data += wide.rows * wide.planes[I + 1].row_stride * sizeof(T)), ...);
    down_columns({1, tile.rows % lanes<T> * tile.columns, wide.planes}, 1);

    T* out = tile.planes[0].row<T>(0);
    for (int64_t column = 0; column < tile.columns; ++column) {
      for (int64_t i = column; i < width; i += tile.columns)
        out[column] = combine(out[column], totals[i]);
    }
  }
};

template <class T>
TileKernel find_kernel(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum: return Reduction<Reducer::sum, T, 0>::run;
    case Reducer::dot: return Reduction<Reducer::sum, T, 0, 1>::run;
    case Reducer::product: return Reduction<Reducer::product, T, 0>::run;
    case Reducer::max: return Reduction<Reducer::max, T, 0>::run;
    case Reducer::min: return Reduction<Reducer::min, T, 0>::run;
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
