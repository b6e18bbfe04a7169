#include <spool/core/broadcast.h>
#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/feed.h>
#include <spool/core/kernels/plain.h>
#include <spool/core/kernels/reduce.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::kernels {
namespace {

template <class T>
void reduce_integers(Reducer reducer, const Tile& tile) {
  const auto [out, first, second] = std::array{tile.planes[0], tile.planes[1], tile.planes[2]};
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t column = 0; column < tile.columns; ++column) {
      T& total = out.at<T>(row, column);
      const T value = first.at<T>(row, column);
      switch (reducer) {
        case Reducer::sum: total = wrapping_add(total, value); break;
        case Reducer::dot:
          total = wrapping_add(total, wrapping_multiply(value, second.at<T>(row, column)));
          break;
        case Reducer::product: total = wrapping_multiply(total, value); break;
        case Reducer::max: total = std::max(total, value); break;
        case Reducer::min: total = std::min(total, value); break;
      }
    }
  }
}

void accumulate(Reducer reducer, DType dtype, const Loop& loop) {
  dispatch(dtype, [&]<class T>() {
    if constexpr (std::floating_point<T>) {
      feed(loop, vector_kernel(reducer, dtype));
    } else {
      loop.for_each_tile([&](const Tile& tile) { reduce_integers<T>(reducer, tile); });
    }
  });
}

// The box that one task reduces. It takes as much of the reduced axes as one accumulator may add
// up without losing accuracy, and then enough of the others to be worth a task.
Extents choose_box(const Loop& loop) {
  constexpr int64_t longest_chain = 256;
  constexpr int64_t longest_spread = 8192;  // where the terms are spread over lanes
  constexpr int64_t good_row = 1024;
  const size_t innermost = loop.axes.size() - 1;
  const int64_t columns = loop.columns().size;

  int64_t terms = longest_spread;
  if (!loop.columns().is_reduced() && !is_narrow(columns)) {
    terms = std::min(2 * chunk_elements / std::min(columns, good_row), 2 * longest_chain);
  }
  Extents box(loop.axes.size());
  int64_t room = chunk_elements;
  for (size_t depth = loop.axes.size(); depth-- > 0;) {
    if (depth + 1 < innermost) terms = std::min(terms, longest_chain);
    if (!loop.axes[depth].is_reduced()) continue;
    box[depth] = std::min(loop.axes[depth].size, terms);
    terms = std::min(terms / box[depth], longest_chain);
    room /= box[depth];
  }
  for (size_t depth = loop.axes.size(); depth-- > 0;) {
    if (loop.axes[depth].is_reduced()) continue;
    box[depth] = std::min(loop.axes[depth].size, std::max(room, depth == innermost ? good_row : 1));
    room /= box[depth];
  }
  return box;
}

void fill_identity(const Array& dense, Reducer reducer) {
  dispatch(dense.dtype(),
           [&]<class T>() { std::ranges::fill(dense.elements<T>(), identity<T>(reducer)); });
}

// `out` is dense in `order`, and `shape` has elements.
void reduce_into(const Array& out, Reducer reducer, const Shape& shape, const AxisOrder& order,
                 Operands inputs) {
  Loop loop(shape, order, out, inputs);
  if (shape.numel() <= 256) return accumulate(reducer, out.dtype(), loop);
  const Extents box = choose_box(loop);
  const int64_t parts = loop.parts(box, 0);
  const auto accumulate_boxes = [&] {
    loop.for_each_box(box, [&](const Loop& piece) { accumulate(reducer, out.dtype(), piece); });
  };
  if (parts == 1) return accumulate_boxes();

  // Each part goes to a row of its own, laid out as `out` is, and the rows are reduced in turn.
  const Array partials({parts, out.numel()}, out.dtype());
  fill_identity(partials, reducer);
  loop.split(0, partials);
  accumulate_boxes();
  reduce_into(out.view({out.numel()}, {1}), reducer == Reducer::dot ? Reducer::sum : reducer,
              partials.shape(), {0, 1}, std::array{&partials});
}

Array reduce_to(const Shape& target, Reducer reducer, const Shape& shape, Operands inputs) {
  const AxisOrder order = leading_order(shape, inputs);
  const Array out(pad_to_rank(target, shape.rank()), inputs[0]->dtype(), order);
  fill_identity(out, reducer);
  if (shape.numel() > 0) reduce_into(out, reducer, shape, order, inputs);
  return target.rank() == shape.rank() ? out : reshape(out, target);
}

}  // namespace

Array reduce(Reducer reducer, const Array& x, const Shape& shape) {
  return reduce_to(shape, reducer, x.shape(), std::array{&x});
}

Array multiply_and_sum(const Array& a, const Array& b, const Shape& shape) {
  return reduce_to(shape, Reducer::dot, spool::broadcast_shapes(a.shape(), b.shape()),
                   std::array{&a, &b});
}

Array find_extreme(Reducer max_or_min, const Array& x, int axis) {
  Array out(x.shape().without_axis(axis), DType::i64);
  const Array starts = x.select(axis, 0);
  dispatch(x.dtype(), [&]<class T>() {
    const auto search = [&](const T& first) {
      int64_t best = 0;
      T extreme = first;
      for (int64_t i = 1; i < x.size(axis) && !std::isnan(extreme); ++i) {
        const T value = (&first)[i * x.stride(axis)];
        if (max_or_min == Reducer::max ? value <= extreme : value >= extreme) continue;
        best = i;
        extreme = value;
      }
      return best;
    };
    for_each_element(out, std::array{&starts},
                     [&](const Tile& tile) { plain_tile<int64_t, T>(tile, search); });
  });
  return out;
}

}  // namespace spool::detail::kernels
