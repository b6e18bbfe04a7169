#include <spool/core/kernels/fast_paths/rows.h>
#include <spool/core/kernels/primitives/generate.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/sequences.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/sequences/sequence_pool.h>
#include <spool/ops/shapes/indexing.h>

namespace spool {
namespace {

class SequenceSoftmax final : public Operator {
 public:
  std::string_view name() const override { return "SequenceSoftmax"; }

  Tensor forward(Inputs in) override {
    const Array& x = in[0].array();
    const std::span<const int64_t> offsets = detail::sequence_offsets("sequence_softmax", in[0]);
    const auto beside_each_row = [&](kernels::Reducer reducer, const Array& values) {
      return kernels::repeat_rows(kernels::reduce_segments(reducer, values, offsets), offsets);
    };
    const Array weights =
        kernels::map(Formula::shifted_exp, x, beside_each_row(kernels::Reducer::max, x));
    kernels::update(weights, Formula::divide_or_zero,
                    beside_each_row(kernels::Reducer::sum, weights));
    Tensor y(weights, in[0].lod());
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    return {y * (grad - sequence_expand(detail::sum_sequences(grad * y, y.lod()), y))};
  }
};

// Row i of x is added to row ids[i] of the result. The ids are int64, and have been checked.
class SegmentSum final : public Operator {
 public:
  explicit SegmentSum(int64_t count) : count_(count) {}

  std::string_view name() const override { return "SegmentSum"; }

  Tensor forward(Inputs in) override {
    const Array& x = in[0].array();
    const Array sums = kernels::full(x.shape().with_size(0, count_), 0, x.dtype(), x.device());
    kernels::scatter_add(sums, 0, kernels::spread(in[1].array(), 0, x.shape()), x);
    save_constant(in[1]);
    return Tensor(sums);
  }

  Gradients backward(const Tensor& grad) override { return {index_select(grad, 0, saved(0)), {}}; }

 private:
  int64_t count_;
};

// The lengths of x's sequences, in a shape that broadcasts against their pooled rows.
Tensor pooled_lengths(const Tensor& x) {
  Shape sizes = {x.lod().sequences()};
  while (sizes.rank() < x.rank()) sizes.push_back(1);
  return reshape(with_lod(sequence_lengths(x), {}), sizes);
}

Tensor average(const Tensor& sums, const Tensor& lengths, Pool pool) {
  const Tensor count = cast(maximum(lengths, 1), sums.dtype());
  return sums / (pool == Pool::mean ? count : sqrt(count));
}

Tensor pool_end(const Tensor& x, Pool pool) {
  const std::span<const int64_t> offsets = x.lod().level(-1);
  detail::Picks picks(offsets.size() - 1, -1);
  for (size_t i = 0; i < picks.size(); ++i) {
    if (offsets[i + 1] > offsets[i])
      picks[i] = pool == Pool::first ? offsets[i] : offsets[i + 1] - 1;
  }
  return detail::pick_rows(x, picks);
}

Tensor pool_peak(const Tensor& x) {
  if (x.size(0) == 0) return pool_end(x, Pool::first);
  const Tensor rows(kernels::find_segment_peaks(x.array(), x.lod().level(-1)));
  return where(pooled_lengths(x) > 0, gather(x, 0, rows), detail::to_tensor(0, x.dtype()));
}

Tensor pick_from_sequences(const Tensor& x, Pool pool) {
  if (transcribing()) {
    return transcribe("SequencePick", {x}, {pool}, [&] { return pick_from_sequences(x, pool); });
  }
  return pool == Pool::max ? pool_peak(x) : pool_end(x, pool);
}

Tensor pool_rows(const Tensor& x, Pool pool) {
  switch (pool) {
    case Pool::sum:
      return detail::sum_sequences(is_floating(x.dtype()) ? x : cast(x, DType::i64), x.lod());
    case Pool::mean:
    case Pool::sqrt:
      return average(detail::sum_sequences(detail::to_floating(x), x.lod()), pooled_lengths(x),
                     pool);
    case Pool::max:
    case Pool::first:
    case Pool::last: return pick_from_sequences(x, pool);
  }
  throw ValueError("sequence_pool: there is no Pool number {}", static_cast<int>(pool));
}

[[noreturn]] void refuse_segment(const kernels::CheckFailure& failure, int64_t id) {
  throw IndexError("{}: id {} is out of range for {} segments", failure.op, id, failure.shape[0]);
}

// The ids in int64, on x's device.
Tensor checked_segments(std::string_view op, const Tensor& x, const Tensor& ids, int64_t count) {
  if (x.rank() == 0 || ids.shape() != Shape{x.size(0)}) {
    throw ShapeError("{}: the ids {} must be a list with one for each row of {}", op, ids.shape(),
                     x.shape());
  }
  if (!is_integer(ids.dtype()))
    throw DTypeError("{}: the ids are {}, not integers. Use cast(ids, DType::i64).", op,
                     ids.dtype());
  if (count < 0) throw ValueError("{}: the count is {}; it must not be negative", op, count);
  detail::paired_lod(op, x.lod(), ids.lod());

  Tensor wide = to(with_lod(cast(ids, DType::i64), {}), x.device());
  if (x.requires_grad()) wide = clone(wide);  // the caller may write to the ids before backward
  kernels::check(wide.array(), {count, {refuse_segment, op, {count}}});
  return wide;
}

Tensor add_up_segments(const Tensor& x, const Tensor& ids, int64_t count, Pool pool) {
  const Tensor terms =
      is_floating(x.dtype()) || pool != Pool::sum ? detail::to_floating(x) : cast(x, DType::i64);
  Tensor sums = perform<SegmentSum>({terms, ids}, count);
  if (pool == Pool::sum) return sums;
  const Tensor lengths =
      perform<SegmentSum>({broadcast_to(ones({}, DType::i64), ids.shape()), ids}, count);
  return average(sums, align_axis(lengths, sums, 0), pool);
}

// Of the rows that are scattered to one segment, the last stays.
Tensor pick_from_segments(const Tensor& x, const Tensor& segments, int64_t count, Pool pool) {
  if (transcribing()) {
    return transcribe("SegmentPick", {x, segments}, {pool, count},
                      [&] { return pick_from_segments(x, segments, count, pool); });
  }
  const Array& ids = segments.array();
  const Shape shape = x.shape().with_size(0, count);
  const int64_t rows = x.size(0);
  if (rows == 0) return perform<SegmentSum>({x, segments}, count);
  const auto ends = [&] {
    const int64_t start = pool == Pool::first ? rows - 1 : 0;
    const int64_t step = pool == Pool::first ? -1 : 1;
    const Array found = kernels::full({count}, -1, DType::i64, x.device());
    kernels::scatter(found, 0, ids.slice(0, start, rows, step),
                     kernels::ramp(rows, start, step, DType::i64, x.device()));
    return kernels::spread(found, 0, shape);
  };
  const Tensor picks(pool == Pool::max ? kernels::find_group_peaks(x.array(), ids, count) : ends());
  return where(picks >= 0, gather(x, 0, maximum(picks, 0)), detail::to_tensor(0, x.dtype()));
}

}  // namespace

Tensor sequence_pool(const Tensor& x, Pool pool) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(x, [&](const Tensor& wide) { return sequence_pool(wide, pool); });
  }
  detail::sequence_offsets("sequence_pool", x);
  const Tensor pooled = pool_rows(x, pool);
  return x.lod().levels() == 1 ? pooled : with_lod(pooled, detail::outer_levels(x.lod()));
}

Tensor segment_pool(const Tensor& x, const Tensor& ids, int64_t count, Pool pool) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(
        x, [&](const Tensor& wide) { return segment_pool(wide, ids, count, pool); });
  }
  const Tensor wide = checked_segments("segment_pool", x, ids, count);
  const UseDevice here(x.device());
  switch (pool) {
    case Pool::sum:
    case Pool::mean:
    case Pool::sqrt: return add_up_segments(x, wide, count, pool);
    case Pool::max:
    case Pool::first:
    case Pool::last: return pick_from_segments(x, wide, count, pool);
  }
  throw ValueError("segment_pool: there is no Pool number {}", static_cast<int>(pool));
}

Tensor sequence_softmax(const Tensor& x) {
  return perform<SequenceSoftmax>({detail::to_floating(x)});
}

Tensor segment_softmax(const Tensor& x, const Tensor& ids, int64_t count) {
  if (detail::has_16_bits(x)) {
    return detail::in_float32(
        x, [&](const Tensor& wide) { return segment_softmax(wide, ids, count); });
  }
  const Tensor wide = checked_segments("segment_softmax", x, ids, count);
  const UseDevice here(x.device());
  const Tensor scores = detail::to_floating(x);
  const Tensor peaks = pick_from_segments(scores.detach(), wide, count, Pool::max);
  const Tensor weights = exp(scores - index_select(where(isinf(peaks), 0, peaks), 0, wide));
  const Tensor totals = perform<SegmentSum>({weights, wide}, count);
  return weights * index_select(1 / where(equal(totals, 0), 1, totals), 0, wide);
}

detail::Entries detail::sequence_pool_ops() {
  const auto weights = [](const Tensor& x) {
    const int64_t half = x.size(0) / 2;
    return sequence_softmax(with_lod(x, Lod::from_lengths({{half, 0, x.size(0) - half}})));
  };
  const auto totals = [](const Tensor& x) {
    return segment_pool(x, minimum(flip(arange(x.size(0)), 0), 2), 4, Pool::sum);
  };
  return {{"SegmentSum", "dx = index_select(g, 0, ids)", {{totals, {{5, 2}}}, {totals, {{0, 2}}}}},
          {"SequenceSoftmax",
           "dx = y * (g - the sum of g * y over the sequence)",
           {{weights, {{5, 2}}}, {weights, {{19}}}, {weights, {{0, 2}}}}}};
}

}  // namespace spool
