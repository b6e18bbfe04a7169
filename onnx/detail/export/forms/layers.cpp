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
  if (call.op() == "LayerNorm" && call.dtype() == DType::f32 && own_axes > 0)
    return node("LayerNormalization", all, {{"axis", -own_axes}, {"epsilon", call.real(0)}});
  Ints axes = axes_between(call.op() == "GroupNorm" ? 2 : rank - own_axes, rank);
  if (call.op() == "BatchNorm") {
    axes = axes_between(1, rank);
    axes[0] = 0;
  }
  Term x = call.in(0, call.dtype());
  if (call.op() != "RMSNorm") x = x - reduced("ReduceMean", x, axes, true);
  const Term variance = reduced("ReduceMean", x * x, axes, true);
  return x / node("Sqrt", {variance + call.fixed(0)}) * all[1] + all[2];
}

Term batch_norm_form(Call& call) {
  std::vector<Part> all = operands(call);
  for (size_t i = 1; i < all.size(); ++i) {
    if (call.rank(i) != 1) all[i] = node("Reshape", {all[i], Ints{-1}});
  }
  return node("BatchNormalization", all, {{"epsilon", call.real(0)}});
}

// Settings: the groups, and for the rows and then the columns the stride, the padding, the dilation
// and the output's padding.
Term convolution_form(Call& call) {
  const auto pair = [&](size_t i) { return Ints{call.whole(i), call.whole(i + 4)}; };
  const Ints padding = pair(2);
  Attributes attributes = {{"group", call.whole(0)},
                           {"strides", pair(1)},
                           {"pads", Ints{padding[0], padding[1], padding[0], padding[1]}},
                           {"dilations", pair(3)}};
  if (call.op() == "Convolution") return node("Conv", operands(call), attributes);
  attributes["output_padding"] = pair(4);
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

// Settings: ceil_mode, and for the rows and the columns the kernel, the stride, the padding and the
// count of windows. An adaptive pool has the kernel 0.
Term pool_form(Call& call) {
  const bool is_max = call.op() == "MaxPool";
  Term x = call.in(0);
  if (call.whole(2) == 0) {
    const auto is_one = [&](size_t i) { return call.is_fixed(i) && call.whole(i) == 1; };
    if (is_one(7) && is_one(8)) return node(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x});
    x = transposed(pooled_into(x, call.number(8), is_max), 4);
    return transposed(pooled_into(x, call.number(7), is_max), 4);
  }
  const auto pair = [&](size_t i) {  // a pool over one axis leaves the rows' numbers at 0
    return Ints{std::max<int64_t>(call.whole(i), 1), call.whole(i + 1)};
  };
  const Ints kernel = pair(1), stride = pair(3);
  Ints pads = {call.whole(5), call.whole(6), call.whole(5), call.whole(6)};
  // Runtimes differ on ceil_mode's last window, but agree on the padding that gives the same.
  const bool rounds_up = call.flag(0);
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

// Settings: the scale, the dropout, causal and from_end. `lead` is how far a key may be ahead of
// the query if the ends are aligned.
Term attend(Call& call, std::optional<Term> sees, const Term& query_places, const Term& key_places,
            const Term& lead) {
  if (call.real(1) > 0) call.refuse("is in training mode. Call eval() first.");
  if (call.flag(2)) {
    const Term last = column(call.flag(3) ? query_places + lead : query_places, 2);
    const Term is_past = key_places < last + 1;
    sees = sees ? node("And", {*sees, is_past}) : is_past;
  }
  const DType dtype = call.dtype();
  const Term keys = transposed(call.in(1, dtype), call.rank(1));
  const Term scores = node("MatMul", {call.in(0, dtype), keys}) * call.number(0, dtype);
  const Term weights =
      sees ? guarded_softmax(choice(*sees, scores, lowest_real), -1) : node("Softmax", {scores});
  return node("MatMul", {weights, call.in(2, dtype)});
}

Term attention_form(Call& call) {
  const Term queries = size_of(call.in(0), -2), keys = size_of(call.in(1), -2);
  return attend(call, call.inputs() == 4 ? std::optional(call.in(3)) : std::nullopt, up_to(queries),
                up_to(keys), keys - queries);
}

Term sequence_attention_form(Call& call) {
  const Term queries = call.offsets(0), keys = call.offsets(1), owners = owners_of(queries);
  return attend(call, is_equal(column(owners, 2), owners_of(keys)), positions_of(queries),
                positions_of(keys), taken(lengths_of(keys) - lengths_of(queries), owners));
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
