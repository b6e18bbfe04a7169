// The gates of the recurrent cells, each way in one pass.
#pragma once

#include <spool/core/kernels/cpu/elementwise/math-inl.h>
#include <spool/core/kernels/cpu/vectors.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// The sigmoid. Past 40 a gate is fully open or shut, which leaves no overflow to guard against.
template <class V>
HWY_INLINE V gate(V x) {
  if constexpr (is_single<V>) {
    return splat<V>(1) / bounded_exp(hn::CopySignToAbs(size_up_to(x, 40), hn::Neg(x)), 1);
  } else {
    return sigmoid(x);
  }
}

// A vector from each block of a row.
template <Cell Kind, class V>
struct Vectors {
  std::array<V, gate_blocks(Kind)> from_input, from_hidden;
  std::array<V, state_blocks(Kind)> state;
  std::array<V, trace_blocks(Kind)> trace;
};

template <Cell Kind, class V>
HWY_INLINE void advance(Vectors<Kind, V>& v) {
  const auto& x = v.from_input;
  const auto& h = v.from_hidden;
  if constexpr (Kind == Cell::lstm) {
    const V input = gate(x[0] + h[0]);
    const V forget = gate(x[1] + h[1]);
    const V fresh = tanh(x[2] + h[2]);
    const V output = gate(x[3] + h[3]);
    const V cell = hn::MulAdd(forget, v.state[1], input * fresh);
    const V shown = tanh(cell);
    v.trace = {v.state[0], v.state[1], input, forget, fresh, output, shown};
    v.state = {output * shown, cell};
  } else if constexpr (Kind == Cell::gru) {
    const V reset = gate(x[0] + h[0]);
    const V update = gate(x[1] + h[1]);
    const V fresh = tanh(hn::MulAdd(reset, h[2], x[2]));
    v.trace = {v.state[0], reset, update, fresh, h[2]};
    v.state = {hn::MulAdd(update, v.state[0] - fresh, fresh)};
  } else {
    const V y = Kind == Cell::tanh ? tanh(x[0] + h[0]) : maximum(x[0] + h[0], splat<V>(0));
    v.trace = {v.state[0], y};
    v.state = {y};
  }
}

// A gradient that fades over many steps would end in subnormal numbers, which are slow. It is
// dropped while its products with the gates and the weights are still normal.
template <class V>
HWY_INLINE V unless_faded(V x) {
  using Limits = std::numeric_limits<Lane<V>>;
  return hn::IfThenZeroElse(hn::Abs(x) < splat<V>(Limits::min() / Limits::epsilon()), x);
}

template <Cell Kind, class V>
HWY_INLINE void retreat(Vectors<Kind, V>& v, V output_grad) {
  const V zero = splat<V>(0);
  const V one = splat<V>(1);
  const V dh = unless_faded(v.state[0] + output_grad);
  if constexpr (Kind == Cell::lstm) {
    const auto& [unused, before, input, forget, fresh, output, shown] = v.trace;
    const V dc = unless_faded(v.state[1] + dh * output * (one - shown * shown));
    v.from_input = {dc * fresh * input * (one - input), dc * before * forget * (one - forget),
                    dc * input * (one - fresh * fresh), dh * shown * output * (one - output)};
    v.state = {zero, dc * forget};
  } else if constexpr (Kind == Cell::gru) {
    const auto& [before, reset, update, fresh, recalled] = v.trace;
    const V dfresh = dh * (one - update) * (one - fresh * fresh);
    const V dreset = dfresh * recalled * reset * (one - reset);
    const V dupdate = dh * (before - fresh) * update * (one - update);
    v.from_input = {dreset, dupdate, dfresh};
    v.from_hidden = {dreset, dupdate, dfresh * reset};
    v.state = {dh * update};
  } else {
    const V y = v.trace[1];
    v.from_input = {Kind == Cell::tanh ? dh * (one - y * y) : hn::IfThenElseZero(y > zero, dh)};
    v.state = {zero};
  }
}

// The same `count` columns in each block of one row.
template <class T>
struct Columns {
  int64_t row, first, count, size;

  HWY_INLINE Vector<T> read(const Plane& plane, int64_t block) const {
    const T* from = plane.row<T>(row) + block * size + first;
    return count == lanes<T> ? load(from) : read_few(from, count);
  }

  HWY_INLINE void write(const Plane& plane, int64_t block, Vector<T> values) const {
    T* to = plane.row<T>(row) + block * size + first;
    count == lanes<T> ? store(values, to) : write_few(values, to, count);
  }

  template <size_t N>
  HWY_INLINE void read(const Plane& plane, std::array<Vector<T>, N>& blocks) const {
#pragma GCC unroll 8
    for (size_t i = 0; i < N; ++i) blocks[i] = read(plane, static_cast<int64_t>(i));
  }

  template <size_t N>
  HWY_INLINE void write(const Plane& plane, const std::array<Vector<T>, N>& blocks) const {
#pragma GCC unroll 8
    for (size_t i = 0; i < N; ++i) write(plane, static_cast<int64_t>(i), blocks[i]);
  }

  HWY_NOINLINE static Vector<T> read_few(const T* from, int64_t few) {
    return load_first(from, few);
  }
  HWY_NOINLINE static void write_few(Vector<T> values, T* to, int64_t few) {
    store_first(values, to, few);
  }
};

struct CellStep {
  Plane from_input;
  Plane from_hidden;  // its gradient differs from the input's only in a GRU
  Plane state;        // its gradient leaves out what comes through from_hidden
  Plane output, trace;
};

template <Cell Kind, class T, bool Forward>
HWY_INLINE void run_columns(const CellStep& step, const Columns<T>& at) {
  Vectors<Kind, Vector<T>> v;
  at.read(step.state, v.state);
  if constexpr (Forward) {
    at.read(step.from_input, v.from_input);
    at.read(step.from_hidden, v.from_hidden);
    advance(v);
    at.write(step.output, 0, v.state[0]);
    if (step.trace.data) at.write(step.trace, v.trace);
  } else {
    at.read(step.trace, v.trace);
    retreat(v, at.read(step.output, 0));
    at.write(step.from_input, v.from_input);
    if constexpr (Kind == Cell::gru) at.write(step.from_hidden, v.from_hidden);
  }
  at.write(step.state, v.state);
}

template <Cell Kind, class T, bool Forward>
void run_cells(const Slab& slab) {
  // Copies, which no store can change.
  const CellStep step{slab.plane(0), slab.plane(1), slab.plane(2), slab.plane(3), slab.plane(4)};
  const int64_t rows = slab.rows, size = slab.columns;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < size; i += lanes<T>)
      run_columns<Kind, T, Forward>(step, {row, i, std::min(lanes<T>, size - i), size});
  }
}

template <Cell Kind>
CellKernels kernels_of(DType dtype) {
  return dispatch_floating(dtype, []<class T>() {
    return CellKernels{run_cells<Kind, T, true>, run_cells<Kind, T, false>};
  });
}

CellKernels find_cell(Cell cell, DType dtype) {
  switch (cell) {
    case Cell::tanh: return kernels_of<Cell::tanh>(dtype);
    case Cell::relu: return kernels_of<Cell::relu>(dtype);
    case Cell::gru: return kernels_of<Cell::gru>(dtype);
    case Cell::lstm: break;
  }
  return kernels_of<Cell::lstm>(dtype);
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
