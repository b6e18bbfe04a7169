#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/loop/feed.h>
#include <spool/core/kernels/cpu/loop/plain.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <cstring>

namespace spool::detail::kernels::cpu {
namespace {

template <class T>
void fold_integers(const Slab& slab, const auto& join) {
  const auto [out, first, second] = std::array{slab.planes[0], slab.planes[1], slab.planes[2]};
  for (int64_t row = 0; row < slab.rows; ++row) {
    const auto joined = [&](T total, int64_t i) {
      return join(total, first.at<T>(row, i), [&] { return second.at<T>(row, i); });
    };
    if (out.column_stride == 0) {  // apart, so that the total stays in a register
      T total = *out.row<T>(row);
      for (int64_t i = 0; i < slab.columns; ++i) total = joined(total, i);
      *out.row<T>(row) = total;
    } else {
      for (int64_t i = 0; i < slab.columns; ++i) out.at<T>(row, i) = joined(out.at<T>(row, i), i);
    }
  }
}

template <class T>
void reduce_integers(Reducer reducer, const Slab& slab) {
  const auto fold = [&](auto join) {
    fold_integers<T>(slab, [=](T total, T value, auto /*other*/) { return join(total, value); });
  };
  switch (reducer) {
    case Reducer::sum: return fold([](T a, T b) { return wrapping_add(a, b); });
    case Reducer::product: return fold([](T a, T b) { return wrapping_multiply(a, b); });
    case Reducer::max: return fold([](T a, T b) { return std::max(a, b); });
    case Reducer::min: return fold([](T a, T b) { return std::min(a, b); });
    case Reducer::dot:
    case Reducer::chain:
      return fold_integers<T>(slab, [](T total, T value, auto other) {
        return wrapping_add(total, wrapping_multiply(value, other()));
      });
  }
}

void accumulate(Reducer reducer, DType dtype, const Loop& loop) {
  dispatch(dtype, [&]<class T>() {
    if constexpr (std::floating_point<T>) {
      feed(loop, vectors().reduce_kernel(reducer, dtype));
    } else {
      loop.for_each_slab([&](const Slab& slab) { reduce_integers<T>(reducer, slab); });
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

template <class T>
constexpr std::array identities = {identity<T>(Reducer::sum),   identity<T>(Reducer::dot),
                                   identity<T>(Reducer::chain), identity<T>(Reducer::product),
                                   identity<T>(Reducer::max),   identity<T>(Reducer::min)};

bool is_one_box(const Loop& loop) {
  return std::ranges::equal(choose_box(loop), loop.axes, {}, {}, &Loop::Axis::size);
}

void fill_identity(const Array& dense, Reducer reducer) {
  dispatch(dense.dtype(),
           [&]<class T>() { std::ranges::fill(dense.elements<T>(), identity<T>(reducer)); });
}

// `out` is dense in `order`, and `shape` has elements.
void reduce_into(const Array& out, Reducer reducer, const Shape& shape, const AxisOrder& order,
                 Operands inputs) {
  Loop loop(shape, order, out, inputs);
  if (shape.numel() <= 256 || is_one_box(loop)) return accumulate(reducer, out.dtype(), loop);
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
  reduce_into(out.view({out.numel()}, {1}), sums_products(reducer) ? Reducer::sum : reducer,
              partials.shape(), {0, 1}, std::array{&partials});
}

}  // namespace

void run(const Reduce& instruction, Operands inputs, Operands outputs) {
  const auto& [reducer, shape, order] = instruction;
  fill_identity(*outputs[0], reducer);
  if (shape.numel() > 0) reduce_into(*outputs[0], reducer, shape, order, inputs);
}

bool bind_calls(const Reduce& instruction, Operands inputs, Operands outputs, Binder& binder) {
  const auto& [reducer, shape, order] = instruction;
  const Array& out = *outputs[0];
  if (!is_floating(out.dtype()) || shape.numel() == 0 || shape.numel() > chunk_elements / 4)
    return false;
  const Loop loop(shape, order, out, inputs);
  if (loop.axes.size() > 2 || !is_one_box(loop)) return false;
  binder.add(copy_kernel(out.dtype(), out.dtype()),
             {1,
              out.numel(),
              {Plane{out.bytes(), 0, 1}, {identity_in_memory(reducer, out.dtype()), 0, 0}}},
             2);
  feed(loop, vectors().reduce_kernel(reducer, out.dtype()), &binder);
  return true;
}

std::byte* identity_in_memory(Reducer reducer, DType dtype) {
  static constinit std::pair all = {identities<float>, identities<double>};
  const auto place = static_cast<size_t>(reducer);
  return dtype == DType::f32 ? reinterpret_cast<std::byte*>(&all.first.at(place))
                             : reinterpret_cast<std::byte*>(&all.second.at(place));
}

void run(const ArgReduce& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array& out = *outputs[0];
  const int axis = instruction.axis;
  const Reducer max_or_min = instruction.max_or_min;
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
    for_each_element(out, std::array{&starts}, [&](const Slab& slab) {
      for (int64_t row = 0; row < slab.rows; ++row) {
        for (int64_t i = 0; i < slab.columns; ++i)
          slab.planes[0].at<int64_t>(row, i) = search(slab.planes[1].at<T>(row, i));
      }
    });
  });
}

// The plain sums show whether they need a unit, and mostly none does.
void run(const Squares& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const Array& sums = *outputs[0];
  const Array& units = *outputs[1];
  run(Reduce{Reducer::dot, x.shape(), leading_order(x.shape(), inputs)}, {&x, &x}, {&sums});
  const Array totals =
      sums.shape() == units.shape() ? sums : reduce(Reducer::sum, sums, units.shape());
  const SquaresRange range = SquaresRange::of(x.dtype());
  const bool usual = dispatch_floating(x.dtype(), [&]<class T>() {
    std::ranges::fill(units.elements<T>(), 1);
    return std::ranges::none_of(totals.elements<T>(), [&](T total) {
      return total > range.most || total < range.least - instruction.eps;
    });
  });
  if (!usual) decompose(instruction, inputs, outputs);
}

void run(const Checksum& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& words = *inputs[0];
  int64_t sum = 0;
  const auto add_up = [&]<class Word>(Word word) {
    // By Horner's rule, in several chains that need not wait for each other.
    constexpr int64_t chains = 4;
    constexpr auto base = static_cast<uint64_t>(Checksum::base);
    std::array<uint64_t, chains> totals{};
    const auto at = [&](int64_t i) {
      std::memcpy(&word, words.bytes() + i * sizeof(Word), sizeof(Word));
      return static_cast<uint64_t>(word);
    };
    const int64_t whole = words.numel() - words.numel() % chains;
    for (int64_t i = whole; i < words.numel(); ++i) totals[i - whole] = at(i);
    for (int64_t first = whole - chains; first >= 0; first -= chains) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < chains; ++i)
        totals[i] = totals[i] * (base * base * base * base) + at(first + i);
    }
    sum = static_cast<int64_t>(totals[0] +
                               base * (totals[1] + base * (totals[2] + base * totals[3])));
  };
  words.dtype() == DType::u8 ? add_up(uint8_t()) : add_up(int32_t());
  *outputs[0]->data<int64_t>() = sum;
}

}  // namespace spool::detail::kernels::cpu
