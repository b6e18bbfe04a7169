// The `cost/op` rows: one op at a usual size, with the gradients of its floating inputs.
#include <spool/spool.h>

#include "rows.h"

namespace bench {
namespace {

using namespace spool;

// On the variables, which lie between 0.05 and 0.95.
Row op(const std::string& name, const std::vector<Shape>& shapes,
       const std::function<Function()>& prepare) {
  const auto make = [=](DType dtype) {
    Inputs variables;
    for (const Shape& shape : shapes)
      variables.push_back(uniform(0.05, 0.95, shape, dtype).set_requires_grad());
    const Function call = prepare();
    const Tensor first = call(variables);
    const Tensor seed = first.requires_grad() ? randn_like(first) : Tensor();
    const auto step = [=](const Inputs& /*none*/) {
      const Tensor y = call(variables);
      return seed.defined() ? grad(y, variables, {.seed = seed}) : std::vector{y};
    };
    return Workload{.step = step, .work = 1};
  };
  return {"cost/op/" + name, make, {}};
}

template <std::invocable<Tensor> F>
Row of_one(const std::string& name, const Shape& shape, F call) {
  return op(name, {shape}, [=] { return [=](const Inputs& in) { return call(in[0]); }; });
}

template <std::invocable<Tensor, Tensor> F>
Row of_two(const std::string& name, const Shape& a, const Shape& b, F call) {
  return op(name, {a, b}, [=] { return [=](const Inputs& in) { return call(in[0], in[1]); }; });
}

// The second argument is a constant of integers below `limit`.
template <std::invocable<Tensor, Tensor> F>
Row with_ids(const std::string& name, const Shape& shape, const Shape& ids, int64_t limit, F call) {
  return op(name, {shape}, [=] {
    return [=, drawn = randint(0, limit, ids)](const Inputs& in) { return call(in[0], drawn); };
  });
}

Tensor in_runs(const Tensor& x, int64_t length) {
  return with_lod(x, Lod::from_lengths({std::vector(x.size(0) / length, length)}));
}

}  // namespace

std::vector<Row> op_rows() {
  using namespace distributions;
  using T = const Tensor&;
  const Shape table = {256, 512};
  const Shape images = {16, 16, 32, 32};
  const auto resized = [](int64_t size, InterpolateOptions options) {
    return [=](T x) { return interpolate(x, size, options); };
  };
  std::vector<Row> rows = {
      of_one("x[mask]", table, [](T x) { return x[x > 0.5]; }),
      with_ids("x[ids]", table, {256}, 256, [](T x, T ids) { return x[ids]; }),
      with_ids("x[ids,ids]", table, {4096}, 256, [](T x, T ids) { return x[{ids, ids}]; }),
      of_one("put_mask", table, [](T x) { return put(x, {x > 0.5}, 0); }),
      with_ids("put_ids", table, {64}, 256, [](T x, T ids) { return put(x, {ids}, x[0]); }),
      of_two("put_slice", table, {256, 128},
             [](T x, T v) { return put(x, {Slice{}, Slice{0, 128}}, v); }),
      with_ids("floor_divide", {}, table, 1000, [](T, T n) { return floor_divide(n, 7); }),
      of_two("remainder", table, table, [](T a, T b) { return a % b; }),
      of_two("clamp_min", table, table, [](T a, T b) { return clamp_min(a, b); }),
      of_two("lerp", table, table, [](T a, T b) { return lerp(a, b, 0.3); }),
      of_two("logaddexp", table, table, logaddexp),
      of_two("xlogy", table, table, xlogy),
      of_two("prelu", images, {16}, prelu),
      of_one("nan_to_num", table, [](T x) { return nan_to_num(x); }),
      of_one("acosh", table, [](T x) { return acosh(1 + x); }),
      of_one("cumprod", {4096, 32}, [](T x) { return cumprod(x, 1); }),
      of_one("roll", table, [](T x) { return roll(x, 3, 1); }),
      of_one("diag", {256}, diag),
      of_two("outer", {256}, {512}, outer),
      of_one("repeat_interleave", table, [](T x) { return repeat_interleave(x, 3, 0); }),
      with_ids("repeat_counts", table, {256}, 5,
               [](T x, T n) { return repeat_interleave(x, n, 0); }),
      with_ids("nonzero", {}, table, 2, [](T, T n) { return nonzero(n); }),
      with_ids("bincount", {}, {100'000}, 1000, [](T, T n) { return bincount(n); }),
      with_ids("unique", {}, {100'000}, 1000, [](T, T n) { return unique(n).values; }),
      with_ids("searchsorted", {}, table, 1000,
               [](T, T n) { return searchsorted(arange(1000), n); }),
      of_one("quantile", table, [](T x) { return quantile(x, 0.3, 1); }),
      of_one("p_norm", table, [](T x) { return p_norm(x, 3, 1); }),
      of_one("normalize", table, [](T x) { return normalize(x, 1); }),
      of_two("cosine_similarity", table, table,
             [](T a, T b) { return cosine_similarity(a, b, 1); }),
      of_two("cdist", {256, 64}, {512, 64}, cdist),
      of_one("svd", {64, 64}, [](T x) { return svd(x).s; }),
      of_one("qr", {64, 64}, [](T x) { return qr(x).q; }),
      of_one("eigh", {64, 64}, [](T x) { return eigh(x).values; }),
      of_one("nearest", images, resized(64, {})),
      of_one("bilinear", images, resized(64, {Interpolation::bilinear})),
      of_one("bicubic", images, resized(64, {Interpolation::bicubic})),
      of_one("antialias", images, resized(12, {Interpolation::bilinear, false, true})),
      of_one("pad_reflect", images, [](T x) { return pad(x, 3, 2, 2, PadMode::reflect); }),
      of_two("grid_sample", images, {16, 32, 32, 2}, grid_sample),
      of_one("pixel_shuffle", images, [](T x) { return pixel_shuffle(x, 2); }),
      of_one("dropout2d", images, [](T x) { return dropout2d(x); }),
      of_two("conv_transpose1d", {16, 32, 128}, {32, 32, 4},
             [](T x, T w) { return conv_transpose1d(x, w, {}, {.stride = 2}); }),
      of_two("binary_cross_entropy", table, table,
             [](T p, T t) { return binary_cross_entropy(p, t); }),
      of_two("smooth_l1_loss", table, table, [](T a, T b) { return smooth_l1_loss(a, b); }),
      with_ids(
          "ctc_loss", {32 * 100, 30}, {32 * 20}, 29,
          [](T x, T n) { return ctc_loss(in_runs(log_softmax(x, 1), 100), in_runs(n + 1, 20)); }),
      with_ids("segment_softmax", {20'000, 4}, {20'000}, 2000,
               [](T x, T ids) { return segment_softmax(x, ids, 2000); }),
      of_one("categorical", {256, 16},
             [](T x) {
               const Categorical p(x);
               return p.log_prob(p.sample()) + p.entropy();
             }),
      of_one("bernoulli", {256, 16},
             [](T x) {
               const Bernoulli p(x);
               return p.log_prob(p.sample()) + p.entropy();
             }),
      of_two("normal", {256, 16}, {256, 16},
             [](T mean, T stddev) {
               const Normal p(mean, stddev);
               return p.log_prob(p.rsample()) + p.entropy();
             }),
  };
  const std::pair<const char*, Tensor (*)(T)> formulas[] = {{"log2", log2},
                                                            {"log10", log10},
                                                            {"tan", tan},
                                                            {"asin", asin},
                                                            {"acos", acos},
                                                            {"atan", atan},
                                                            {"sinh", sinh},
                                                            {"cosh", cosh},
                                                            {"asinh", asinh},
                                                            {"atanh", atanh},
                                                            {"log_sigmoid", log_sigmoid},
                                                            {"gelu_tanh", gelu_tanh},
                                                            {"hardsigmoid", hardsigmoid},
                                                            {"hardswish", hardswish}};
  for (const auto& [name, formula] : formulas) rows.push_back(of_one(name, table, formula));
  return rows;
}

}  // namespace bench
