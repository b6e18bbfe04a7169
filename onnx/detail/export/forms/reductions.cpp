#include <spool/onnx/detail/export/forms.h>

#include <algorithm>
#include <limits>

namespace spool::detail::exporting {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

// The settings of a Reducing: the input's shape, the axes and keepdims.
Ints axes_of(const Call& call, size_t first, size_t end) {
  Ints axes;
  for (size_t i = first; i < end && call.rank(0) > 0; ++i)
    axes.push_back((call.whole(i) + call.rank(0)) % call.rank(0));
  std::ranges::sort(axes);
  return axes;
}
Ints axes_of(const Call& call) { return axes_of(call, call.rank(0), call.settings() - 1); }
bool keeps_axes(const Call& call) { return call.flag(call.settings() - 1); }

Term summand(Call& call) { return numeric(call.in(0, call.dtype())); }

Form reduction(std::string_view op, std::string_view onnx_op) {
  return {{op}, [=](Call& call) {
            return reduced(onnx_op, summand(call), axes_of(call), keeps_axes(call));
          }};
}

Term sum_to_form(Call& call) {
  Ints leading;
  for (int axis = 0; axis < call.rank(0) - call.result_rank(); ++axis) leading.push_back(axis);
  return squeezed(reduced("ReduceSum", summand(call), call.shrunk_axes(), true), leading);
}

Term variance_form(Call& call) {
  const Term x = summand(call);
  const Ints axes = axes_of(call, 2, call.settings());
  const Term gaps = x - reduced("ReduceMean", x, axes, true);
  Term count = call.builder().number(1);
  for (const int64_t axis : axes) count = count * size_of(x, axis);
  const Term freedom = node("Max", {as(count, x.dtype) - call.number(0, x.dtype), 0});
  return reduced("ReduceSum", gaps * gaps, axes, call.flag(1)) / freedom;
}

// The largest along the axes, or 0 where that is infinite.
Term finite_peak(const Term& x, const Ints& axes) {
  const Term peak = reduced("ReduceMax", x, axes, true);
  return choice(is_equal(node("Abs", {peak}), -minus_infinity), 0, peak);
}

Term log_sum_exp_of(const Term& x, const Ints& axes) {
  const Term peak = finite_peak(x, axes);
  return node("Log", {reduced("ReduceSum", node("Exp", {x - peak}), axes, true)}) + peak;
}

// ONNX's gives NaN where every entry is -inf, and spool's gives `fill`.
Term guarded(const Term& result, const Term& x, const Ints& axes, double fill) {
  return choice(is_equal(reduced("ReduceMax", x, axes, true), minus_infinity), fill, result);
}

Term softmax_form(Call& call) {
  const Term x = summand(call);
  const Ints axes = axes_of(call);
  const bool is_log = call.op() == "LogSoftmax";
  Term result;
  if (axes.size() == 1) {
    result = node(call.op(), {x}, {{"axis", axes[0]}});
  } else {
    result = x - log_sum_exp_of(x, axes);
    if (!is_log) result = node("Exp", {result});
  }
  // Nothing masks the usual logits, so their graph stays as plain as a runtime expects it.
  if (call.source(0) == "Linear" || call.source(0) == "MatMul") return result;
  return guarded(result, x, axes, is_log ? minus_infinity : 0);
}

std::vector<Term> largest(const Term& x, const Term& count, int64_t axis, bool is_descending) {
  std::vector<Term> results = nodes("TopK", {numeric(x), list_of({count})}, 2,
                                    {{"axis", axis}, {"largest", is_descending ? 1 : 0}});
  results[1].dtype = DType::i64;
  return results;
}

Term search_form(Call& call) {
  const DType common = promote(call.in(0).dtype, call.in(1).dtype);
  Term sorted = numeric(call.in(0, common));
  if (call.rank(0) > 1) sorted = unsqueezed(sorted, {-2});
  const Term values = unsqueezed(numeric(call.in(1, common)), {-1});
  const Term is_after = node(call.flag(0) ? "Greater" : "GreaterOrEqual", {sorted, values});
  const Term is_before = node("Not", {typed(is_after, DType::boolean)});
  return reduced("ReduceSum", as(is_before, DType::i64), {-1}, false);
}

}  // namespace

Term guarded_softmax(const Term& x, int64_t axis) {
  return guarded(node("Softmax", {x}, {{"axis", axis}}), x, {axis}, 0);
}

std::vector<Form> reduction_forms() {
  return {
      reduction("Sum", "ReduceSum"),
      reduction("Mean", "ReduceMean"),
      reduction("Prod", "ReduceProd"),
      reduction("Max", "ReduceMax"),
      reduction("Min", "ReduceMin"),
      {{"Norm"},
       [](Call& call) {
         return reduced("ReduceL2", node("Abs", {summand(call)}), axes_of(call), keeps_axes(call));
       }},
      {{"SumTo"}, sum_to_form},
      {{"var"}, variance_form},
      {{"LogSumExp"},
       [](Call& call) {
         const Term kept = log_sum_exp_of(summand(call), axes_of(call));
         return keeps_axes(call) ? kept : squeezed(kept, axes_of(call));
       }},
      {{"Softmax", "LogSoftmax"}, softmax_form},
      {{"Cumsum"},
       [](Call& call) {
         if (call.rank(0) == 0) return call.in(0);
         return node("CumSum", {summand(call), call.number(0)}, {{"reverse", call.whole(1)}});
       }},

      {{"argmax", "argmin"},
       [](Call& call) {
         if (call.rank(0) == 0) return call.builder().number(0);
         return typed(node(call.op() == "argmax" ? "ArgMax" : "ArgMin", {numeric(call.in(0))},
                           {{"axis", call.whole(0)}, {"keepdims", call.whole(1)}}),
                      DType::i64);
       }},
      {{"Topk"},
       [](Call& call) {
         if (call.rank(0) == 0) return std::vector{call.in(0), call.builder().number(0)};
         return largest(call.in(0), call.number(1), call.whole(0), call.flag(2));
       }},
      {{"argsort"},
       [](Call& call) {
         if (call.rank(0) == 0) return call.builder().number(0);
         const Term x = call.in(0);
         return largest(x, size_of(x, call.whole(0)), call.whole(0), call.flag(1))[1];
       }},
      {{"searchsorted"}, search_form},
      {{"LogDet"}, [](Call& call) { return node("Log", {node("Det", {call.in(0)})}); }},
  };
}

}  // namespace spool::detail::exporting
