#include <spool/core/kernels/fast_paths/layers/convolution.h>
#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/ragged.h>

#include <limits>
#include <numeric>

namespace spool::detail::exporting {
namespace {

constexpr double lowest_real = -std::numeric_limits<double>::infinity();

Ints axes_between(int first, int end) {
  Ints axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Term transposed(const Term& x, int rank) {
  Ints order = axes_between(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return node("Transpose", {x}, {{"perm", order}});
}

Term linear_form(Call& call) {
  const std::vector<Part> all = operands(call);
  if (call.rank(0) == 2 && is_floating(call.dtype())) return node("Gemm", all, {{"transB", 1}});
  const Term product = node("MatMul", {all[0], transposed(std::get<Term>(all[1].value), 2)});
  return all.size() == 3 ? product + all[2] : product;
}

Term norm_form(Call& call) {
  const std::vector<Part> all = operands(call);
  const int rank = call.rank(0), own_axes = call.rank(1);
  const Scalar eps = call.fixed(call.settings() - 1);
  if (call.op() == "LayerNorm" && call.dtype() == DType::f32 && own_axes > 0)
    return node("LayerNormalization", all, {{"axis", -own_axes}, {"epsilon", eps.to<float>()}});
  Ints axes = axes_between(call.op() == "GroupNorm" ? 2 : rank - own_axes, rank);
  if (call.op() == "BatchNorm") {
    axes = axes_between(1, rank);
    axes[0] = 0;
  }
  Term x = call.in(0, call.dtype());
  if (call.op() != "RMSNorm") x = x - reduced("ReduceMean", x, axes, true);
  const Term variance = reduced("ReduceMean", x * x, axes, true);
  return x / node("Sqrt", {variance + eps}) * all[1] + all[2];
}

Term batch_norm_form(Call& call) {
  std::vector<Part> all = operands(call);
  for (size_t i = 1; i < all.size(); ++i) {
    if (call.rank(i) != 1) all[i] = node("Reshape", {all[i], Ints{-1}});
  }
  return node("BatchNormalization", all, {{"epsilon", call.real(0)}});
}

Term convolution_form(Call& call) {
  using kernels::ConvAxis, kernels::ConvGeometry;
  const auto pair = [&](auto of) {
    return Ints{
        call.whole_in<ConvGeometry>([&](const auto& g) { return std::invoke(of, g.rows); }),
        call.whole_in<ConvGeometry>([&](const auto& g) { return std::invoke(of, g.columns); })};
  };
  const Ints padding = pair(&ConvAxis::padding);
  Attributes attributes = {{"group", call.whole_in<ConvGeometry>(&ConvGeometry::groups)},
                           {"strides", pair(&ConvAxis::stride)},
                           {"pads", Ints{padding[0], padding[1], padding[0], padding[1]}},
                           {"dilations", pair(&ConvAxis::dilation)}};
  if (call.op() == "Convolution") return node("Conv", operands(call), attributes);
  attributes["output_padding"] = pair([](const ConvAxis& x) {  // which no window reaches
    return x.input + 2 * x.padding - (x.output - 1) * x.stride - (x.kernel - 1) * x.dilation - 1;
  });
  return node("ConvTranspose", operands(call), attributes);
}

// Along the last of 4 axes.
Term pooled_into(const Term& x, const Term& count, bool is_max) {
  const Term size = size_of(x, -1), elements = up_to(size), windows = column(up_to(count), 2);
  const Term is_inside = node(
      "And", {(elements + 1) * count > windows * size, elements * count < (windows + 1) * size});
  const Term rows = unsqueezed(x, {-2});
  if (is_max) return reduced("ReduceMax", choice(is_inside, rows, lowest_real), {-1}, false);
  return reduced("ReduceSum", choice(is_inside, rows, 0), {-1}, false) /
         reduced("ReduceSum", as(is_inside, x.dtype), {-1}, false);
}

// Settings: a PoolAxis for the rows and one for the columns, `planar`, and ceil_mode. An adaptive
// pool has the kernel 0.
Term pool_form(Call& call) {
  constexpr size_t count_at = 1, kernel_at = 2, stride_at = 3, padding_at = 4, columns = 5;
  const bool is_max = call.op() == "MaxPool";
  Term x = call.in(0);
  if (call.whole(columns + kernel_at) == 0) {
    const auto is_one = [&](size_t i) { return call.is_fixed(i) && call.whole(i) == 1; };
    if (is_one(count_at) && is_one(columns + count_at))
      return node(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x});
    x = transposed(pooled_into(x, call.number(columns + count_at), is_max), 4);
    return transposed(pooled_into(x, call.number(count_at), is_max), 4);
  }
  const auto pair = [&](size_t i) {  // a pool over one axis leaves the rows' numbers at 0
    return Ints{std::max<int64_t>(call.whole(i), 1), call.whole(columns + i)};
  };
  const Ints kernel = pair(kernel_at), stride = pair(stride_at);
  const int64_t above = call.whole(padding_at), left = call.whole(columns + padding_at);
  Ints pads = {above, left, above, left};
  // Runtimes differ on ceil_mode's last window, but agree on the padding that gives the same.
  const bool rounds_up = call.flag(call.settings() - 1);
  if (rounds_up && !is_max)
    x = node("Pad", {x, Ints{0, 0, pads[0], pads[1], 0, 0, pads[0], pads[1]}});
  for (size_t axis = 0; rounds_up && axis < 2; ++axis) {
    pads[axis + 2] = std::min(pads[axis] + stride[axis], kernel[axis]) - 1;
    if (!is_max) pads[axis + 2] -= std::exchange(pads[axis], 0);
  }
  Attributes attributes = {{"kernel_shape", kernel}, {"strides", stride}, {"pads", pads}};
  if (!is_max) attributes["count_include_pad"] = rounds_up ? 0 : 1;
  return node(is_max ? "MaxPool" : "AveragePool", {x}, attributes);
}

// Settings: the rows, the columns, the mode (nearest, bilinear or bicubic) and align_corners.
Term interpolate_form(Call& call) {
  Term x = call.in(0);
  if (call.whole(2) != 0) {
    const Term sizes = joined({shape_of(x, 0, -2), list_of({call.number(0), call.number(1)})});
    const std::string mode = call.whole(2) == 1 ? "linear" : "cubic";
    const std::string corners = call.flag(3) ? "align_corners" : "half_pixel";
    return node("Resize", {x, Term{}, Term{}, sizes},
                {{"mode", mode}, {"coordinate_transformation_mode", corners}});
  }
  for (const int axis : {-2, -1}) {  // Resize would round some places the other way
    const Term from = size_of(x, axis), to = call.number(axis + 2);
    const Term places = as(up_to(to), DType::f32) * (as(from, DType::f32) / as(to, DType::f32));
    x = taken(x, node("Min", {as(places, DType::i64), from - 1}), axis);
  }
  return x;
}

// Settings: the scale, the dropout, causal and from_end.
Term attend(Call& call, const std::array<Term, 3>& qkv, int key_rank,
            const std::optional<Term>& sees) {
  if (call.real(1) > 0) call.refuse("is in training mode. Call eval() first.");
  const auto& [q, k, v] = qkv;
  const Term scores = node("MatMul", {q, transposed(k, key_rank)}) * call.number(0, q.dtype);
  const Term weights =
      sees ? guarded_softmax(choice(*sees, scores, lowest_real), -1) : node("Softmax", {scores});
  return node("MatMul", {weights, v});
}

Term attention_form(Call& call) {
  const auto in = [&](size_t i) { return call.in(i, call.dtype()); };
  std::optional<Term> sees = call.inputs() == 4 ? std::optional(call.in(3)) : std::nullopt;
  if (call.flag(2)) {
    const Term queries = size_of(in(0), -2), keys = size_of(in(1), -2);
    const Term last = call.flag(3) ? up_to(queries) + (keys - queries) : up_to(queries);
    const Term is_past = up_to(keys) < column(last, 2) + 1;
    sees = sees ? node("And", {*sees, is_past}) : is_past;
  }
  return attend(call, {in(0), in(1), in(2)}, call.rank(1), sees);
}

// The queries go in blocks, each with a window of keys that holds all that they see. So the cost is
// in step with the rows times the longest sequence.
Term sequence_attention_form(Call& call) {
  constexpr int64_t largest_block = 64;
  const Term queries = call.offsets(0), keys = call.offsets(1), owners = owners_of(queries);
  const Term rows = taken(queries, -1), key_rows = taken(keys, -1);
  const Term starts = taken(starts_of(keys), owners);
  Term ends = taken(ends_of(keys), owners);
  if (call.flag(2)) {
    const Term lead = taken(lengths_of(keys) - lengths_of(queries), owners);
    const Term own = starts + positions_of(queries) + 1;
    ends = node("Min", {ends, call.flag(3) ? own + lead : own});
  }

  // What lies past the end is one more row, which sees nothing and which nothing sees.
  const Term block = node("Clip", {largest_of(lengths_of(queries)), 1, largest_block});
  const Term picks = node("Min", {column(up_to(rows / block + 1), 2) * block + up_to(block), rows});
  const Term low = taken(joined({starts, list_of({key_rows})}), picks);
  const Term high = taken(joined({ends, Ints{0}}), picks);
  const Term first = reduced("ReduceMin", low, {1}, true);
  const Term width = reduced("ReduceMax", high - first, {0, 1}, false);
  const Term window = node("Min", {first + up_to(node("Max", {width, 1})), key_rows});
  const Term seen = unsqueezed(window, {1});
  const Term sees = node("And", {seen + 1 > unsqueezed(low, {2}), seen < unsqueezed(high, {2})});

  const auto blocks = [&](size_t i, const Term& places) {
    Ints pads(size_t{2} * call.rank(i));
    pads[pads.size() - 2] = 1;
    return taken(node("Pad", {call.in(i, call.dtype()), pads}), places, -2);
  };
  const Term y = attend(call, {blocks(0, picks), blocks(1, window), blocks(2, window)},
                        call.rank(1) + 1, sees);
  const Term all = list_of({size_of(picks, 0) * block});
  const Term flat = reshaped(y, joined({shape_of(y, 0, -3), all, shape_of(y, -1)}));
  return node("Slice", {flat, Ints{0}, list_of({rows}), Ints{-2}});
}

// Gives the classes, what multiplies the log-probability of each, and what the sum is divided by.
std::vector<Term> weigh_targets_form(Call& call) {
  const Term targets = call.in(0, DType::i64), is_ignored = is_equal(targets, call.fixed(0));
  const Term classes = choice(is_ignored, 0, targets);
  const Term weights = choice(is_ignored, 0, taken(call.in(1), classes));
  Term divisor = beside(weights, 1);
  if (call.flag(1)) {
    const Term total = reduced("ReduceSum", weights, axes_between(0, call.rank(0)), false);
    divisor = choice(is_equal(total, 0), 1, total);
  }
  return {classes, node("Neg", {weights}) / divisor, divisor};
}

Term nll_form(Call& call) {
  const int64_t axis = call.rank(0) == 1 ? 0 : 1;
  const Term classes = unsqueezed(call.in(1, DType::i64), {axis});
  const Term picked = node("GatherElements", {call.in(0), classes}, {{"axis", axis}});
  const Term factors = call.in(2, picked.dtype);
  return choice(is_equal(factors, 0), 0, squeezed(picked, {axis}) * factors);
}

}  // namespace

std::vector<Form> layer_forms() {
  return {
      {{"MatMul"}, [](Call& call) { return node("MatMul", operands(call)); }},
      {{"Linear"}, linear_form},
      {{"LayerNorm", "RMSNorm", "GroupNorm", "BatchNorm"}, norm_form},
      {{"BatchNormEval"}, batch_norm_form},
      {{"Convolution", "TransposedConvolution"}, convolution_form},
      {{"MaxPool", "AvgPool"}, pool_form},
      {{"interpolate"}, interpolate_form},
      {{"Attention"}, attention_form},
      {{"sequence_attention"}, sequence_attention_form},
      {{"WeighTargets"}, weigh_targets_form},
      {{"NllLoss"}, nll_form},
  };
}

}  // namespace spool::detail::exporting
