#include <spool/autograd/state.h>
#include <spool/core/kernels/primitives/scan.h>
#include <spool/core/kernels/primitives/sort.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/random/distributions.h>
#include <spool/ops/random/random.h>
#include <spool/ops/random/sampling.h>
#include <spool/ops/reducing/scans.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/indexing.h>

#include <cmath>
#include <limits>

namespace spool {
namespace {

void require_drawable(std::string_view op, DType dtype) {
  if (!is_floating(dtype)) throw DTypeError("{}: the dtype is {}, not floating", op, dtype);
}

// The draws below look at their arguments on the host. vmap() then loops, as it does for an
// Operator.
detail::TapeState as_in_an_operator() {
  detail::TapeState state = detail::tape_state();
  state.in_operator = true;
  return state;
}

// Refuses an element that is negative, NaN or above `limit`.
void require_up_to(std::string_view op, std::string_view what, const Tensor& x, double limit) {
  detail::require_floating(op, x);
  if (x.numel() == 0) return;
  const detail::StateScope reading(as_in_an_operator());
  for (const double value : {min(x.detach()).item<double>(), max(x.detach()).item<double>()}) {
    if (value >= 0 && value <= limit && std::isfinite(value)) continue;
    throw ValueError("{}: a {} is {}; each must be finite and in 0 .. {}", op, what, value, limit);
  }
}

constexpr double no_upper_limit = std::numeric_limits<double>::infinity();

void require_enough_classes(const Tensor& weights, int64_t needed) {
  const Tensor available = sum(weights > 0, -1);
  if (available.numel() == 0 || min(available).item<int64_t>() >= needed) return;
  throw ValueError("multinomial: row {} of {} has {} positive weights, but needs {}.{}",
                   argmin(available).item<int64_t>(), weights.shape(),
                   min(available).item<int64_t>(), needed,
                   needed > 1 ? " To draw a class again, pass {.replacement = true}." : "");
}

// Each draw is a point on a line, on which each class takes up its weight.
Tensor draw_independently(const Tensor& weights, int64_t count) {
  const DType wide = detail::widest_on(weights.device());
  Tensor ends(kernels::running_sum(weights.array(), weights.rank() - 1, false, wide),
              weights.lod());
  const auto totals = [&] { return slice(ends, -1, -1, ends.size(-1)); };
  if (ends.numel() == 0 || !all(logical_and(totals() > 1e-30, totals() < 1e30)).item<bool>()) {
    require_up_to("multinomial", "weight", weights, no_upper_limit);
    require_enough_classes(weights, 1);
    ends = cumsum(cast(weights, wide) / max(weights, -1, true), -1);  // which is in range
  }
  const Tensor points = rand(weights.shape().with_size(-1, count), wide) * totals();
  return Tensor(kernels::count_up_to(ends.array(), points.array()), points.lod());
}

// With Gumbel noise on the log weights, their order is that of successive draws.
Tensor draw_distinct(const Tensor& weights, int64_t count) {
  require_enough_classes(weights, count);
  const Tensor noise = -log(-log(maximum(rand_like(weights), 0x1p-54)));
  return topk(log(weights) + noise, count).indices;
}

}  // namespace

Tensor uniform(double low, double high, const Shape& shape, DType dtype) {
  require_drawable("uniform", dtype);
  if (!(low <= high && detail::to_tensor(high - low, dtype).item<double>() < no_upper_limit))
    throw ValueError("uniform: {} .. {} is no finite range of {}", low, high, dtype);
  const Tensor x = low + (high - low) * rand(shape, dtype);
  return where(x < high, x, low);  // rounding can reach the upper end
}

Tensor normal(double mean, double stddev, const Shape& shape, DType dtype) {
  require_drawable("normal", dtype);
  if (!(stddev >= 0 && std::isfinite(stddev) && std::isfinite(mean))) {
    throw ValueError(
        "normal: the mean is {} and the stddev {}; both must be finite, and the stddev at least 0",
        mean, stddev);
  }
  return mean + stddev * randn(shape, dtype);
}

Tensor normal(const Tensor& mean, const Tensor& stddev) {
  detail::require_floating("normal", mean);
  require_up_to("normal", "stddev", stddev, no_upper_limit);
  const Shape shape = detail::broadcast_shapes("normal", mean.shape(), stddev.shape());
  const UseDevice here(detail::common_device("normal", mean, stddev));
  return mean + stddev * randn(shape, promote(mean.dtype(), stddev.dtype()));
}

Tensor bernoulli(const Tensor& probabilities) {
  require_up_to("bernoulli", "probability", probabilities, 1);
  const UseDevice here(probabilities.device());
  // In float32, the smallest probabilities would all come true once in 2^24 draws.
  return cast(rand(probabilities.shape(), detail::widest_on(probabilities.device())) <
                  probabilities.detach(),
              probabilities.dtype());
}

Tensor multinomial(const Tensor& weights, int64_t count, MultinomialOptions options) {
  detail::require_floating("multinomial", weights);
  const detail::StateScope reading(as_in_an_operator());
  // Independent draws find an infinite weight by its row's total, which saves a pass.
  const bool independent = count > 0 && (options.replacement || count == 1);
  if (!independent || (weights.numel() > 0 && !(min(weights.detach()).item<double>() >= 0)))
    require_up_to("multinomial", "weight", weights, no_upper_limit);
  if (weights.rank() == 0)
    throw ShapeError("multinomial: the weights have rank 0, so no axis of classes");
  if (count < 0) throw ValueError("multinomial: the count is {}; it must be at least 0", count);
  const UseDevice here(weights.device());
  const Tensor plain(weights.array(), detail::lod_if(weights.rank() > 1, weights));
  const Shape shape = weights.shape().with_size(-1, count);
  if (shape.numel() == 0) return Tensor(Array(shape, DType::i64, weights.device()), plain.lod());

  return independent ? draw_independently(plain, count)
                     : draw_distinct(cast(plain, detail::widest_on(plain.device())), count);
}

Tensor sample_logits(const Tensor& logits, SamplingOptions options) {
  constexpr std::string_view op = "sample_logits";
  const auto [temperature, top_k, top_p] = options;
  detail::require_floating(op, logits);
  if (logits.rank() == 0 || logits.size(-1) == 0)
    throw ShapeError("{}: the logits {} have no classes", op, logits.shape());
  if (!(temperature >= 0 && std::isfinite(temperature)) || top_k < 0 ||
      !(top_p > 0 && top_p <= 1)) {
    throw ValueError(
        "{}: the temperature is {}, top_k {} and top_p {}. The first two must be at least 0, and "
        "top_p above 0 and at most 1.",
        op, temperature, top_k, top_p);
  }
  const Tensor plain = cast(logits.detach(), detail::arithmetic_dtype(logits.dtype()));
  const Tensor highest = max(plain, -1, true);
  detail::refuse_any(logical_not(isfinite(highest)),
                     "sample_logits: a row of the logits has a NaN or +inf, or is all -inf");
  if (temperature == 0) return argmax(plain, -1);
  const Tensor scores = (plain - highest) / std::max(temperature, 1e-30);
  if (top_k == 0 && top_p == 1) return distributions::Categorical(scores).sample();

  const int64_t classes = logits.size(-1);
  auto [best, order] = topk(scores, top_k == 0 ? classes : std::min(top_k, classes));
  if (top_p < 1) {
    const Tensor shares = softmax(best, -1);
    // Shares that add up to top_p do so but for their rounding.
    const double enough = top_p * (1 - (plain.dtype() == DType::f64 ? 1e-13 : 1e-6));
    best = where(cumsum(shares, -1) - shares >= enough, -no_upper_limit, best);
  }
  const Tensor places = distributions::Categorical(best).sample();
  return squeeze(gather(order, -1, expand_dims(places, -1)), -1);
}

}  // namespace spool
