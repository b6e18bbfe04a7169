#include <spool/core/kernels/fast_paths/layers/attention.h>
#include <spool/core/random.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/layers/attention.h>
#include <spool/ops/layers/dropout.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/joins.h>

#include <cmath>
#include <limits>

namespace spool {
namespace {

using kernels::AttentionSpan;

Tensor finite_part(const Tensor& x) { return where(isfinite(x), x, 0); }

// For each row of x, 0 if it is finite, and otherwise NaN.
Tensor flaws_of(const Tensor& x) { return sum(x.detach() * 0, -1, true); }

// The product, except that a value which is not finite reaches only the queries that weigh it.
Tensor weigh_values(const Tensor& weights, const Tensor& v) {
  const Tensor seen = matmul(weights.detach(), cast(isnan(flaws_of(v)), v.dtype())) > 0;
  const Tensor y = matmul(weights, finite_part(v));
  return y + where(seen, matmul(weights.detach(), v.detach()) - y.detach(), 0);
}

// The formula in plain ops. The scale is set.
Tensor attention_weights(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  const UseDevice here(q.device());
  Tensor scores = matmul(q, transpose(finite_part(k), -1, -2)) * *options.scale +
                  transpose(flaws_of(k), -1, -2);
  if (options.bias.defined()) {
    const Tensor bias = with_lod(options.bias, {});
    scores = where(equal(bias, hidden), hidden, scores + bias);
  }
  if (options.mask.defined()) scores = where(with_lod(options.mask, {}), scores, hidden);
  if (options.causal) {
    const int64_t lead = options.from_end ? k.size(-2) - q.size(-2) : 0;
    scores =
        where(expand_dims(arange(k.size(-2)), 0) <= expand_dims(arange(lead, lead + q.size(-2)), 1),
              scores, hidden);
  }
  return softmax(scores, -1);
}

// Takes q, k, v and perhaps a mask. Dense attention has one span, and ragged attention has one for
// each sequence.
class Attention final : public BroadcastOperator {
 public:
  Attention(double scale, double dropout, bool causal, bool from_end, Shape leading,
            std::span<const AttentionSpan> spans, Lod lod)
      : leading_(std::move(leading)),
        spans_(spans.begin(), spans.end()),
        lod_(std::move(lod)),
        causal_(causal),
        from_end_(from_end),
        scale_(scale),
        dropout_(dropout) {}

  std::string_view name() const override { return "Attention"; }

  Tensor forward(Inputs in) override {
    const Tensor mask = in.size() == 4 ? in[3] : Tensor();
    for (size_t i = 0; i < 3; ++i) save(in[i]);
    save_constant(mask);
    if (dropout_ > 0)
      factors_ = kernels::DropoutFactors::at(current_generator().advance(1), dropout_);
    const std::optional<Array> allowed = spread_mask(mask, in[0], in[1]);
    return Tensor(kernels::attention(instruction(), spread(in[0]), spread(in[1]), spread(in[2]),
                                     allowed ? &*allowed : nullptr),
                  lod_);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor mask = saved(3);
    Gradients grads;
    if (is_grad_enabled()) {
      grads = composed_backward(grad, mask);
    } else {
      const std::optional<Array> allowed = spread_mask(mask, saved(0), saved(1));
      const auto [dq, dk, dv] = kernels::attention_backward(
          instruction(), grad.array(), spread(saved(0)), spread(saved(1)), spread(saved(2)),
          allowed ? &*allowed : nullptr);
      grads = {Tensor(dq), Tensor(dk), Tensor(dv)};
    }
    for (size_t i = 0; i < 3; ++i) grads[i] = unbroadcast(i, grads[i]);
    if (mask.defined()) grads.emplace_back();
    return grads;
  }

 private:
  Shape stacked(int64_t rows, int64_t columns) const {
    return leading_.with_axis(-1, rows).with_axis(-1, columns);
  }

  kernels::Attention instruction() const { return {causal_, scale_, spans_, factors_, from_end_}; }

  Array spread(const Tensor& x) const {
    return x.array().broadcast_to(stacked(x.size(-2), x.size(-1)));
  }

  std::optional<Array> spread_mask(const Tensor& mask, const Tensor& q, const Tensor& k) const {
    if (!mask.defined()) return std::nullopt;
    return mask.array().broadcast_to(stacked(q.size(-2), k.size(-2)));
  }

  // x's rows for each span, with all the leading axes and no LoD.
  std::vector<Tensor> cut(const Tensor& x, int64_t AttentionSpan::* rows) const {
    std::vector<int64_t> sizes;
    sizes.reserve(spans_.size());
    for (const AttentionSpan& span : spans_) sizes.push_back(span.*rows);
    return split(broadcast_to(with_lod(x, {}), stacked(x.size(-2), x.size(-1))), sizes, -2);
  }

  Gradients composed_backward(const Tensor& grad, const Tensor& mask) const {
    const std::vector<Tensor> g = cut(grad, &AttentionSpan::queries);
    const std::vector<Tensor> q = cut(saved(0), &AttentionSpan::queries);
    const std::vector<Tensor> k = cut(saved(1), &AttentionSpan::keys);
    const std::vector<Tensor> v = cut(saved(2), &AttentionSpan::keys);
    Inputs dq;
    Inputs dk;
    Inputs dv;
    int64_t first_weight = 0;
    for (size_t i = 0; i < spans_.size(); ++i) {
      const Tensor weights = attention_weights(
          q[i], k[i], {.causal = causal_, .mask = mask, .scale = scale_, .from_end = from_end_});
      const Tensor kept = factors_ ? weights * Tensor(kernels::dropout_factors(
                                                   factors_->from(first_weight), weights.shape(),
                                                   grad.dtype(), grad.device()))
                                   : weights;
      first_weight += weights.numel();
      const Tensor pull = kept * matmul(g[i], transpose(finite_part(v[i]), -1, -2)) +
                          chain(kept.detach(), transpose(flaws_of(v[i]), -1, -2));
      const Tensor dscores = (pull - weights * sum(pull, -1, true)) * scale_;
      dq.push_back(matmul(dscores, finite_part(k[i])));
      dk.push_back(matmul(transpose(dscores, -1, -2), q[i]));
      dv.push_back(matmul(transpose(kept, -1, -2), g[i]));
    }
    return {concat(dq, -2), concat(dk, -2), concat(dv, -2)};
  }

  Shape leading_;
  std::vector<AttentionSpan> spans_;
  Lod lod_;
  bool causal_, from_end_;
  double scale_;
  double dropout_;
  std::optional<kernels::DropoutFactors> factors_;
};

Inputs attention_inputs(std::string_view op, const Tensor& q, const Tensor& k, const Tensor& v) {
  for (const Tensor* x : {&q, &k, &v}) detail::require_floating(op, *x);
  return detail::promote_all(op, {q, k, v});
}

// The leading axes of q, k and v together, or nothing if the three do not fit.
std::optional<Shape> leading_axes_of_attention(const Inputs& in) {
  if (std::ranges::any_of(in, [](const Tensor& x) { return x.rank() < 2; }) ||
      in[0].size(-1) != in[1].size(-1) || in[1].size(-2) != in[2].size(-2)) {
    return std::nullopt;
  }
  Shape leading;
  try {
    for (const Tensor& x : in)
      leading = broadcast_shapes(leading, x.shape().between(0, x.rank() - 2));
  } catch (const ShapeError&) {
    return std::nullopt;
  }
  return leading;
}

AttentionOptions checked_attention_options(std::string_view op, const Tensor& q,
                                           AttentionOptions options) {
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(q.size(-1), 1)));
  if (!std::isfinite(scale)) throw ValueError("{}: the scale is {}; it must be finite", op, scale);
  options.scale = scale;
  detail::checked_dropout(op, options.dropout);
  return options;
}

// Where k and v have fewer heads than q, each head axis becomes two: one for k's and v's heads, and
// one for the queries' heads that share each. The rest is broadcasting.
class HeadGroups {
 public:
  explicit HeadGroups(const Inputs& in) : heads_(heads_of(in[0])) {
    const int64_t shared = std::max(heads_of(in[1]), heads_of(in[2]));
    if (shared > 1 && shared < heads_ && heads_ % shared == 0) groups_ = shared;
  }

  Tensor apart(const Tensor& x) const {
    if (groups_ == 0 || !x.defined() || x.rank() < 3) return x;
    return heads_of(x) == heads_ ? unflatten(with_lod(x, {}), -3, {groups_, heads_ / groups_})
                                 : expand_dims(with_lod(x, {}), -3);
  }
  Inputs apart(const Inputs& in) const { return {apart(in[0]), apart(in[1]), apart(in[2])}; }

  Shape together(const Shape& leading) const {
    return groups_ == 0 ? leading : leading.without_axis(-1).with_size(-1, heads_);
  }
  Tensor together(const Tensor& y, const Lod& lod) const {
    const Tensor whole = groups_ == 0 ? y : flatten(y, -4, -3);
    return whole.lod() == lod && groups_ == 0 ? y : with_lod(whole, lod);
  }
  bool are_needed() const { return groups_ != 0; }

 private:
  static int64_t heads_of(const Tensor& x) { return x.rank() < 3 ? 1 : x.size(-3); }

  int64_t heads_;
  int64_t groups_ = 0;
};

void require_fits_scores(std::string_view what, const Tensor& x, const Shape& scores) {
  if (x.defined() && !detail::broadcasts_to(x.shape(), scores)) {
    throw ShapeError("attention: the {} {} does not broadcast to the scores {}", what, x.shape(),
                     scores);
  }
}

// Its gradient needs the scores, so this goes by the formula.
Tensor attention_with_bias(const Inputs& in, const Shape& leading,
                           const AttentionOptions& options) {
  const DType dtype = promote(in[0].dtype(), options.bias.dtype());
  const auto plain = [&](const Tensor& x) {
    return cast(with_lod(x, {}), detail::arithmetic_dtype(dtype));
  };
  const Tensor q = broadcast_to(
      plain(in[0]), leading.with_axis(-1, in[0].size(-2)).with_axis(-1, in[0].size(-1)));
  const Tensor weights = dropout(attention_weights(q, plain(in[1]), options), options.dropout);
  return cast(weigh_values(weights, plain(in[2])), dtype);
}

using Spans = detail::SmallVector<AttentionSpan, 1>;

Spans pair_sequences(const Lod& queries, const Lod& keys) {
  if (queries.sequences() != keys.sequences()) {
    throw LodError("sequence_attention: q has {} sequences, in {}, but k has {}, in {}",
                   queries.sequences(), queries, keys.sequences(), keys);
  }
  const std::span<const int64_t> q = queries.level(-1);
  const std::span<const int64_t> k = keys.level(-1);
  Spans spans;
  for (size_t i = 0; i + 1 < q.size(); ++i)
    spans.push_back({q[i], q[i + 1] - q[i], k[i], k[i + 1] - k[i]});
  if (spans.empty()) spans.emplace_back();
  return spans;
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  const Inputs given = attention_inputs("attention", q, k, v);
  const HeadGroups groups(given);
  Inputs in = groups.apart(given);
  const std::optional<Shape> leading = leading_axes_of_attention(in);
  if (!leading) {
    throw ShapeError(
        "attention: q {}, k {} and v {} do not fit: they must be [..., queries, features], [..., "
        "keys, features] and [..., keys, outputs], with leading axes that broadcast",
        q.shape(), k.shape(), v.shape());
  }
  const Shape scores =
      groups.together(*leading).with_axis(-1, q.size(-2)).with_axis(-1, k.size(-2));
  // Without leading axes, the rows of k and v are summed over, not kept.
  const Lod lod = detail::broadcast_lod("attention", leading->empty() ? Inputs{q} : given, scores);
  if (options.mask.defined() && options.mask.dtype() != DType::boolean) {
    throw DTypeError(
        "attention: the mask is {}, not bool. It is true where a query may attend. To add numbers "
        "to the scores, use .bias.",
        options.mask.dtype());
  }
  if (options.bias.defined()) detail::require_floating("attention", options.bias);
  require_fits_scores("mask", options.mask, scores);
  require_fits_scores("bias", options.bias, scores);

  AttentionOptions own = checked_attention_options("attention", q, options);
  own.mask = groups.apart(own.mask);
  own.bias = groups.apart(own.bias);
  if (own.bias.defined()) return groups.together(attention_with_bias(in, *leading, own), lod);
  if (own.mask.defined()) in.push_back(own.mask);
  const Spans whole = {{0, q.size(-2), 0, k.size(-2)}};
  return groups.together(perform<Attention>(in, *own.scale, own.dropout, own.causal, own.from_end,
                                            *leading, whole, groups.are_needed() ? Lod() : lod),
                         lod);
}

Tensor sequence_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options) {
  constexpr std::string_view op = "sequence_attention";
  Inputs in = attention_inputs(op, q, k, v);
  for (size_t i = 0; i < 3; ++i) {
    if (in[i].lod().empty())
      throw LodError("{}: {} has no LoD. Give it one with with_lod().", op, "qkv"[i]);
    if (in[i].rank() == 3) in[i] = transpose(in[i], 0, 1);
  }
  const HeadGroups groups(in);
  in = groups.apart(in);
  const std::optional<Shape> heads = leading_axes_of_attention(in);
  if (!heads || q.rank() != 3 || k.rank() != 3 || v.rank() != 3) {
    throw ShapeError(
        "{}: q {}, k {} and v {} do not fit: they must be [queries, heads, features], [keys, "
        "heads, features] and [keys, heads, outputs]",
        op, q.shape(), k.shape(), v.shape());
  }
  if (options.mask.defined() || options.bias.defined())
    throw ValueError("{}: it takes no mask and no bias, because the LoDs say which rows meet", op);
  const Spans spans = pair_sequences(q.lod(), detail::paired_lod(op, k.lod(), v.lod()));
  const AttentionOptions own = checked_attention_options(op, q, options);
  const auto attend = [&] {
    return perform<Attention>(in, *own.scale, own.dropout, own.causal, own.from_end, *heads, spans,
                              Lod());
  };
  const Tensor y =
      transcribing()
          ? transcribe(op, in,
                       {*own.scale, own.dropout, own.causal, own.from_end, q.lod(), k.lod()},
                       attend)
          : attend();
  return with_lod(transpose(groups.together(y, {}), 0, 1), q.lod());
}

Tensor sequence_attention(const Tensor& q, const Tensor& k, const Tensor& v, bool causal) {
  return sequence_attention(q, k, v, AttentionOptions{.causal = causal});
}

detail::Entries detail::attention_ops() {
  const auto plain = [](const Inputs& in) { return attention(in[0], in[1], in[2]); };
  // The first query may see nothing.
  const auto restricted = [](const Inputs& in) {
    return attention(in[0], in[1], in[2], {.causal = true, .mask = arange(4) > 0, .dropout = 0.2});
  };
  const auto ragged = [](const Inputs& in) {
    const Lod keys = Lod::from_lengths({{3, 1, 0, 2}});
    return sequence_attention(with_lod(in[0], Lod::from_lengths({{2, 0, 1, 2}})),
                              with_lod(in[1], keys), with_lod(in[2], keys),
                              AttentionOptions{.dropout = 0.2});
  };
  const auto cached = [](const Inputs& in) {
    return attention(in[0], in[1], in[2], {.causal = true, .from_end = true});
  };
  return {{"Attention",
           "dv = p^T @ g, dq = ds @ k, dk = ds^T @ q, with the weights p, dp = g @ v^T and "
           "ds = scale * p * (dp - sum(dp * p, -1))",
           {{plain, {{2, 1, 3, 2}, {2, 4, 2}, {4, 3}}},
            {restricted, {{2, 5, 2}, {2, 4, 2}, {2, 4, 2}}},
            {cached, {{4, 2, 2}, {2, 3, 2}, {2, 3, 2}}},
            {ragged, {{5, 2, 2}, {6, 2, 2}, {6, 2, 1}}},
            {plain, {{3, 2}, {0, 2}, {0, 2}}}}}};
}

}  // namespace spool
