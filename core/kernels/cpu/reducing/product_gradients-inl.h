// The operands are called x and y here. x is dense along the loop's rows, and y is stretched.
#pragma once

#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// The planes are dx, dy, grad, x and y. Both gradients are added to, but a Fresh dx is overwritten.
template <class T, bool Fresh>
struct BothGradients {
  using V = Vector<T>;

  template <class D>
  static HWY_INLINE hn::Vec<D> add(D tag, const T* total, hn::Vec<D> term) {
    return Fresh ? term : hn::LoadU(tag, total) + term;
  }

  template <class W>
  static HWY_INLINE W chain(W grad, W slope) {
    return unless_zero(grad, grad * slope);
  }
  static HWY_INLINE V add_chain(V grad, V slope, V total) {
    return hn::MulAdd(grad, unless_zero(grad, slope), total);
  }

  // y is one value for each row, whose gradient is a dot product.
  static void with_constant(const Slab& slab) {
    const auto [rows, n, planes] = slab;
    const Tag<T> tag;
    for (int64_t row = 0; row < rows; ++row) {
      T* dx = planes[0].template row<T>(row);
      const T* grad = planes[2].template row<T>(row);
      const T* x = planes[3].template row<T>(row);
      const V y = hn::Set(tag, *planes[4].template row<T>(row));
      std::array<V, 4> sums = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
      // The last vector overlaps the others, and dx may be grad, so it is worked out first.
      V last = hn::Zero(tag);
      if (n % lanes<T> != 0) {
        const V g = load_last(grad, n);
        last = Fresh ? g * y : load_last(dx, n) + g * y;
        sums[3] = leftover_lanes(chain(g, load_last(x, n)), sums[3], n);
      }
      const auto step = [&](int64_t i, V& sum) HWY_ATTR {
        const V g = load(grad + i);
        sum = add_chain(g, load(x + i), sum);
        store(add(tag, dx + i, g * y), dx + i);
      };
      int64_t i = 0;
      for (; i + 4 * lanes<T> <= n; i += 4 * lanes<T>) {
        look_ahead<4 * lanes<T>>(grad + i);
        look_ahead<4 * lanes<T>>(x + i);
        look_ahead<4 * lanes<T>>(dx + i);
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) step(i + j * lanes<T>, sums[j]);
      }
      for (; i + lanes<T> <= n; i += lanes<T>) step(i, sums[0]);
      if (i < n) store_last(last, dx, n);
      *planes[1].template row<T>(row) +=
          hn::GetLane(hn::SumOfLanes(tag, sums[0] + sums[1] + (sums[2] + sums[3])));
    }
  }

  static void with_dense(const Slab& slab) {
    const auto [rows, n, planes] = slab;
    for (int64_t row = 0; row < rows; ++row) {
      T* dx = planes[0].template row<T>(row);
      T* dy = planes[1].template row<T>(row);
      const T* grad = planes[2].template row<T>(row);
      const T* x = planes[3].template row<T>(row);
      const T* y = planes[4].template row<T>(row);
      const V term = load_last(grad, n) * load_last(y, n);
      const V last_dx = Fresh ? term : load_last(dx, n) + term;
      const V last_dy = add_chain(load_last(grad, n), load_last(x, n), load_last(dy, n));
#pragma GCC unroll 2
      for (int64_t i = 0; i < n - lanes<T>; i += lanes<T>) {
        const V g = load(grad + i);
        store(add_chain(g, load(x + i), load(dy + i)), dy + i);
        store(add(Tag<T>(), dx + i, g * load(y + i)), dx + i);
      }
      store_last(last_dx, dx, n);
      store_last(last_dy, dy, n);
    }
  }

  // One vector of a short row of y that is the same in all rows. It stays in registers.
  template <class D>
  struct Column {
    HWY_INLINE Column(D tag, const Slab& slab, int64_t at)
        : first(at), y(hn::LoadU(tag, slab.planes[4].row<T>(0) + at)), sum(hn::Zero(tag)) {}

    HWY_INLINE Placed<hn::Vec<D>> step(const T* dx, const T* grad, const T* x) {
      const auto g = hn::LoadU(D(), grad + first);
      sum =
          sum + chain(g, hn::LoadU(D(), x + first));  // a fused one would take longer in the chain
      return {first, add(D(), dx + first, g * y)};
    }

    int64_t first;
    hn::Vec<D> y, sum;
  };

  template <class D, class... Columns>
  static HWY_INLINE void down_columns(D tag, const Slab& slab, Columns... columns) {
    const int64_t rows = slab.rows;
    const Plane dx = slab.plane(0);
    const Plane grad = slab.plane(2);
    const Plane x = slab.plane(3);
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) {
      look_ahead(grad.template row<T>(row));
      T* to = dx.template row<T>(row);
      store_each(tag, to, columns.step(to, grad.template row<T>(row), x.template row<T>(row))...);
    }
    T* dy = slab.planes[1].row<T>(0);
    store_each(tag, dy, Placed{columns.first, hn::LoadU(tag, dy + columns.first) + columns.sum}...);
  }

  HWY_FLATTEN static void with_short_period(const Slab& slab) {
    cover_short_rows(Tag<T>(), slab.columns, [&](auto tag, auto... starts) HWY_ATTR {
      down_columns(tag, slab, Column<decltype(tag)>(tag, slab, starts)...);
    });
  }

  static SlabKernel suited_to(const Loop& loop) {
    if (loop.columns().strides[1] == 0) return with_constant;
    const bool periodic = loop.rows().strides[1] == 0 && is_short<T>(loop.columns().size);
    return periodic ? with_short_period : with_dense;
  }
};

SlabKernel find_both_gradients(const Loop& loop, DType dtype, bool fresh) {
  return dispatch_floating(dtype, [&]<class T>() {
    return fresh ? BothGradients<T, true>::suited_to(loop)
                 : BothGradients<T, false>::suited_to(loop);
  });
}

// As much as is worth a task, with so few terms for each element that they can be added in a chain.
Extents choose_box_for_both(const Loop& loop) {
  constexpr int64_t longest_row = 4096;
  Extents box(loop.axes.size());
  box.back() = std::min(loop.columns().size, longest_row);
  int64_t room = 2 * chunk_elements / box.back();
  std::array<int64_t, 2> terms = {256, 256};
  for (size_t depth = loop.axes.size() - 1; depth-- > 0;) {
    const Loop::Axis& axis = loop.axes[depth];
    box[depth] = std::min(axis.size, room);
    for (const size_t i : {0, 1}) {
      if (axis.strides[i] == 0) box[depth] = std::min(box[depth], terms[i]);
    }
    for (const size_t i : {0, 1}) {
      if (axis.strides[i] == 0) terms[i] /= box[depth];
    }
    room /= box[depth];
  }
  return box;
}

// Whether the kernels can walk the loop as it is, and it has rows enough to fill their vectors.
bool suits_one_pass(const Loop& loop) {
  const auto [dx, dy, grad, x, y] = loop.columns().strides;
  if (dx != 1 || grad != 1 || x != 1 || y != dy || (y != 0 && y != 1)) return false;
  if (y == 0) return loop.columns().size >= narrow_limit;
  // Many narrow rows are quicker when they are laid end to end.
  return loop.columns().size >= 4 && !(is_narrow(loop.columns().size) && loop.rows().size >= 128);
}

// It is 0 along an axis of the loop if an operand was stretched there.
int64_t moves(const Loop::Axis& axis, size_t operand) { return axis.strides[operand] != 0 ? 1 : 0; }

void run_in_vectors(const ProductGradients& instruction, Operands inputs, Operands outputs) {
  const Array& grad = *inputs[0];
  const Array& a = *inputs[1];
  const Array& b = *inputs[2];
  const int64_t size = grad.numel();
  const AxisOrder order = grad.memory_order();

  // x is the one of grad's own shape, or else the one that moves along the inner axes.
  const auto standing = [&](const Loop& loop, size_t i, const Array& operand) {
    return std::array{operand.numel() / size, moves(loop.columns(), i), moves(loop.rows(), i)};
  };
  const Loop survey(grad.shape(), order, grad, std::array{&a, &b});
  const bool swapped = standing(survey, 2, b) > standing(survey, 1, a);
  const Array& x = swapped ? b : a;
  const Array& y = swapped ? a : b;
  const bool fresh = x.numel() == size;

  const std::array sums = {outputs[swapped ? 1 : 0], outputs[swapped ? 0 : 1]};
  Loop loop(grad.shape(), order, *sums[0], {sums[1], &grad, &x, &y});
  if (!suits_one_pass(loop)) return decompose(instruction, inputs, outputs);
  // The kernels keep a zero gradient from x, and count on a finite y.
  const Array total_of_y = reduce(Reducer::sum, y, {});
  if (!dispatch_floating(y.dtype(),
                         [&]<class T>() { return std::isfinite(*total_of_y.data<T>()); }))
    return decompose(instruction, inputs, outputs);

  // As in reduce(), the boxes that meet in an element each add to a copy of their own.
  const Extents box = choose_box_for_both(loop);
  const std::array parts = {loop.parts(box, 0), loop.parts(box, 1)};
  if ((parts[0] - 1) * x.numel() + (parts[1] - 1) * y.numel() > size / 8)
    return decompose(instruction, inputs, outputs);
  std::array<std::optional<Array>, 2> copies;
  for (size_t i = fresh ? 1 : 0; i < 2; ++i) {
    if (parts[i] == 1) {
      std::memset(sums[i]->bytes(), 0, sums[i]->numel() * size_of(grad.dtype()));
      continue;
    }
    copies[i] = full({parts[i], sums[i]->numel()}, 0, grad.dtype(), Device());
    loop.split(i, *copies[i]);
  }
  const SlabKernel kernel = find_both_gradients(loop, grad.dtype(), fresh);
  loop.for_each_box(box, [&](const Loop& piece) { piece.for_each_slab(kernel); });

  for (const size_t i : {0, 1}) {
    if (!copies[i]) continue;
    const Array total = sums[i]->view({1, sums[i]->numel()}, {0, 1});
    cpu::run(Reduce{Reducer::sum, copies[i]->shape(), {0, 1}}, {&*copies[i]}, {&total});
  }
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
