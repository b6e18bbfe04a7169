#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>
#include <limits>

namespace spool::detail::kernels {
namespace {

// Neighbouring spans, padded to one size, so that each product serves them all. The arrays that it
// makes are [spans, ..., rows, columns].
class SpanBatch {
 public:
  SpanBatch(const Attention& attention, std::span<const AttentionSpan> spans, int64_t first_weight)
      : attention_(attention), spans_(spans), first_weight_(first_weight) {}

  /// A side is the queries' or the keys'.
  struct Side {
    int64_t AttentionSpan::* first;
    int64_t AttentionSpan::* count;
  };
  static constexpr Side queries = {&AttentionSpan::first_query, &AttentionSpan::queries};
  static constexpr Side keys = {&AttentionSpan::first_key, &AttentionSpan::keys};

  /// The spans' rows of x, with zeros for padding.
  Array take(const Array& x, Side side) const {
    const Array rows = own_rows(x, side);
    if (spans_.size() == 1) return rows.expand_dims(0);
    const int64_t length = longest(side);
    std::vector<int64_t> picks;
    for (const AttentionSpan& span : spans_) {
      const int64_t first = span.*side.first - spans_[0].*side.first;
      for (int64_t i = 0; i < length; ++i) picks.push_back(i < span.*side.count ? first + i : -1);
    }
    const Array padded = pick_rows(rows.transpose(0, x.rank() - 2), picks, 0);
    const Shape shape = padded.shape().with_size(0, length).with_axis(0, std::ssize(spans_));
    return reshape(padded, shape).transpose(1, x.rank() - 1);
  }

  /// The reverse, into `out`.
  void put(const Array& out, Side side, const Array& padded) const {
    const Array rows = own_rows(out, side);
    if (spans_.size() == 1) return copy(rows, padded.select(0, 0));
    const int64_t length = longest(side);
    std::vector<int64_t> picks;
    for (int64_t i = 0; i < std::ssize(spans_); ++i) {
      for (int64_t row = 0; row < spans_[i].*side.count; ++row) picks.push_back(i * length + row);
    }
    const Array stacked = padded.transpose(1, out.rank() - 1);
    const Shape shape = stacked.shape().without_axis(0).with_size(0, length * stacked.size(0));
    copy(rows.transpose(0, out.rank() - 2), pick_rows(reshape(stacked, shape), picks, 0));
  }

  /// The softmax of the scores, and 0 for padding.
  Array weights(const Array& q, const Array& k, const Array* mask) const {
    const Array scores = matmul(q, turned(k));
    update(scores, Formula::multiply, number(attention_.scale, q.dtype()));
    const Array hidden = number(-std::numeric_limits<double>::infinity(), q.dtype());
    const auto keep = [&](const Array& allowed) {
      map_into(scores, Formula::where, {&scores, &hidden, &allowed});
    };
    if (mask) keep(*mask);
    if (attention_.causal) {
      Array last = places(scores, -2);
      if (attention_.from_end)
        last = map(Formula::add, last,
                   map(Formula::subtract, sizes(scores, keys), sizes(scores, queries)));
      keep(map(Formula::less_equal, places(scores, -1), last));
    }
    if (spans_.size() > 1) keep(is_real(scores));
    return softmax(scores, scores.shape().with_size(-1, 1), false);
  }

  /// Dropout's factor for each weight, or nothing.
  std::optional<Array> factors(const Array& weights) const {
    if (!attention_.dropout) return std::nullopt;
    const DropoutFactors run = attention_.dropout->from(first_weight_);
    if (spans_.size() == 1 || weights.numel() == 0)
      return dropout_factors(run, weights.shape(), weights.dtype(), weights.device());
    // They are numbered without the padding, which takes the first.
    const Shape leading = weights.shape().between(1, weights.rank() - 2);
    std::vector<int64_t> starts = {0};
    for (const AttentionSpan& span : spans_)
      starts.push_back(starts.back() + leading.numel() * span.queries * span.keys);
    const Array matrix = reshape(ramp(leading.numel(), 0, 1, DType::i64, weights.device()),
                                 leading.with_axis(-1, 1).with_axis(-1, 1));
    const Array row =
        map(Formula::add_product, places(weights, -2), matrix, sizes(weights, queries));
    const Array index = map(Formula::add_product, places(weights, -1), row, sizes(weights, keys));
    update(index, Formula::add, for_each_span(weights, std::span(starts).first(spans_.size())));
    const Array wanted = where(is_real(weights), index, number(0, DType::i64));
    const Array all = dropout_factors(run, {starts.back() + 1}, weights.dtype(), weights.device());
    return reshape(gather(all, 0, reshape(wanted, {wanted.numel()})), weights.shape());
  }

 private:
  Array own_rows(const Array& x, Side side) const {
    const int64_t first = spans_[0].*side.first;
    return x.slice(x.rank() - 2, first,
                   spans_.back().*side.first + spans_.back().*side.count - first);
  }

  int64_t longest(Side side) const { return std::ranges::max(spans_, {}, side.count).*side.count; }

  // These give integers that broadcast to the scores.
  static Array places(const Array& scores, int axis) {
    const Array line = ramp(scores.shape()[axis], 0, 1, DType::i64, scores.device());
    return axis == -1 ? line : line.expand_dims(1);
  }

  static Array for_each_span(const Array& scores, std::span<const int64_t> values) {
    const Shape shape = pad_to_rank({}, scores.rank()).with_size(0, scores.size(0));
    return reshape(table(values, scores.device()), shape);
  }

  Array sizes(const Array& scores, Side side) const {
    std::vector<int64_t> counts;
    for (const AttentionSpan& span : spans_) counts.push_back(span.*side.count);
    return for_each_span(scores, counts);
  }

  Array is_real(const Array& scores) const {
    return map(Formula::minimum, map(Formula::less, places(scores, -2), sizes(scores, queries)),
               map(Formula::less, places(scores, -1), sizes(scores, keys)));
  }

  const Attention& attention_;
  std::span<const AttentionSpan> spans_;
  int64_t first_weight_;
};

Array is_finite(const Array& x) {
  return map(Formula::less, map(Formula::abs, x),
             number(std::numeric_limits<double>::infinity(), x.dtype()));
}

Array finite_part(const Array& x) { return where(is_finite(x), x, number(0, x.dtype())); }

// The product, except that a value which is not finite reaches only the queries that weigh it.
Array weigh_values(const Array& weights, const Array& values) {
  const Array flawed =
      where(is_finite(values), number(0, values.dtype()), number(1, values.dtype()));
  const Array seen = matmul(weights, reduce(Reducer::sum, flawed, flawed.shape().with_size(-1, 1)));
  return where(map(Formula::equal, seen, number(0, values.dtype())),
               matmul(weights, finite_part(values)), matmul(weights, values));
}

// A batch grows while its scores are few, or padding at most doubles them.
void for_each_span_batch(const Attention& attention, const Array& q,
                         FunctionRef<void(const SpanBatch&)> visit) {
  constexpr int64_t few = int64_t{1} << 22;
  constexpr int64_t many = int64_t{1} << 26;
  const int64_t matrices = q.shape().between(0, q.rank() - 2).numel();
  int64_t first_weight = 0;
  for (std::span<const AttentionSpan> left = attention.spans; !left.empty();) {
    int64_t count = 0;
    int64_t weights = 0;
    for (int64_t queries = 0, keys = 0; const AttentionSpan& span : left) {
      queries = std::max(queries, span.queries);
      keys = std::max(keys, span.keys);
      const int64_t real = weights + matrices * span.queries * span.keys;
      if (count > 0 && (count + 1) * matrices * queries * keys > std::clamp(2 * real, few, many))
        break;
      weights = real;
      ++count;
    }
    visit(SpanBatch(attention, left.first(count), first_weight));
    first_weight += weights;
    left = left.subspan(count);
  }
}

}  // namespace

void decompose(const Attention& instruction, Operands inputs, Operands outputs) {
  for_each_span_batch(instruction, *inputs[0], [&](const SpanBatch& batch) {
    const Array weights =
        batch.weights(batch.take(*inputs[0], SpanBatch::queries),
                      batch.take(*inputs[1], SpanBatch::keys), inputs.optional(3));
    if (const auto factors = batch.factors(weights)) update(weights, Formula::multiply, *factors);
    const Array values = batch.take(*inputs[2], SpanBatch::keys);
    const bool hides = instruction.causal || inputs.optional(3);
    batch.put(*outputs[0], SpanBatch::queries,
              hides ? weigh_values(weights, values) : matmul(weights, values));
  });
}

void decompose(const AttentionBackward& instruction, Operands inputs, Operands outputs) {
  for_each_span_batch(instruction.forward, *inputs[1], [&](const SpanBatch& batch) {
    const Array grad = batch.take(*inputs[0], SpanBatch::queries);
    const Array q = batch.take(*inputs[1], SpanBatch::queries);
    const Array k = batch.take(*inputs[2], SpanBatch::keys);
    const Array weights = batch.weights(q, k, inputs.optional(4));
    const std::optional<Array> factors = batch.factors(weights);
    const Array dscores = matmul(grad, turned(batch.take(*inputs[3], SpanBatch::keys)));
    if (factors) update(dscores, Formula::multiply, *factors);
    const Array dots =
        multiply_and_sum(weights, dscores, weights.shape().with_size(-1, 1), Reducer::chain);
    update(dscores, Formula::subtract, dots);
    map_into(dscores, Formula::chain, {&weights, &dscores});
    update(dscores, Formula::multiply, number(instruction.forward.scale, q.dtype()));
    if (factors) update(weights, Formula::multiply, *factors);
    batch.put(*outputs[0], SpanBatch::queries, matmul(dscores, finite_part(k)));
    batch.put(*outputs[1], SpanBatch::keys, matmul(turned(dscores), q));
    batch.put(*outputs[2], SpanBatch::keys, matmul(turned(weights), grad));
  });
}

Array attention(const Attention& instruction, const Array& q, const Array& k, const Array& v,
                const Array* mask) {
  Array y(q.shape().with_size(-1, v.shape()[-1]), q.dtype(), q.memory_order(), q.device());
  if (y.numel() > 0) launch(instruction, Operands({&q, &k, &v, mask}).present(), {&y});
  return y;
}

std::array<Array, 3> attention_backward(const Attention& forward, const Array& grad, const Array& q,
                                        const Array& k, const Array& v, const Array* mask) {
  const Array dq = Array::like(q);
  const Array dk = Array::like(k);
  const Array dv = Array::like(v);
  launch(AttentionBackward{forward}, Operands({&grad, &q, &k, &v, mask}).present(),
         {&dq, &dk, &dv});
  return {dq, dk, dv};
}

}  // namespace spool::detail::kernels
