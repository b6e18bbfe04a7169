#include <cmath>

#include "support/devices.h"
#include "support/ragged.h"

namespace {

// With each key head repeated, and the mask written out.
Tensor attention_by_hand(const Tensor& q, const Tensor& k, const Tensor& v,
                         const Tensor& bias = {}) {
  const auto repeated = [&](const Tensor& x) {
    return repeat_interleave(x, q.size(-3) / x.size(-3), -3);
  };
  Tensor scores = matmul(q, transpose(repeated(k), -1, -2)) / std::sqrt(q.size(-1));
  if (bias.defined()) scores = scores + bias;
  const Tensor seen =
      arange(k.size(-2)) <= expand_dims(arange(k.size(-2) - q.size(-2), k.size(-2)), 1);
  return matmul(softmax(where(seen, scores, -HUGE_VAL), -1), repeated(v));
}

}  // namespace

TEST_CASE("attention aligns its queries with the last keys, shares heads, and takes a bias") {
  on_every_instruction_set([] {
    for (const auto& [queries, keys] :
         {std::pair(1, 37), {2, 1}, {3, 3}, {40, 75}, {40, 5}, {1, 0}}) {
      INFO(queries << " queries and " << keys << " keys");
      const Tensor q = variable({2, 6, queries, 5});
      const Tensor k = variable({2, 2, keys, 5});
      const Tensor v = variable({2, keys, 19});
      const Tensor bias = variable({6, 1, keys});
      check_same_with_gradients(attention(q, k, v, {.causal = true, .from_end = true}),
                                attention_by_hand(q, k, v), {q, k, v});
      check_same_with_gradients(
          attention(q, k, v, {.causal = true, .from_end = true, .bias = bias}),
          attention_by_hand(q, k, v, bias), {q, k, v, bias});
    }
  });
  CHECK(refuses<ShapeError>([] { attention(zeros({6, 1, 2}), zeros({4, 1, 2}), zeros({4, 1, 2})); },
                            {"[4, 1, 2]"}));
}

TEST_CASE("ragged attention does so within each sequence", "[device]") {
  const auto ragged = [] {
    const Tensor q = ragged_variable({{1, 0, 4}}, {4, 3}, DType::f32);
    const Tensor k = ragged_variable({{6, 2, 5}}, {2, 3}, DType::f32);
    const Tensor y = sequence_attention(q, k, 2 * k, {.causal = true, .from_end = true});
    const auto last = [](const Tensor& x) { return transpose(to_sequences(x)[2], 0, 1); };
    CHECK(near(last(y), attention_by_hand(last(q), last(k), 2 * last(k))));
    return std::vector{y, grad(sum(y * y), {k})[0]};
  };
  check_against_cpu(tested_device(), ragged);
}

TEST_CASE("rope turns each pair, so that a product depends on the distance alone") {
  CHECK(near(rope(tensor({1, 1, 0, 0}), integers(2), 100),
             tensor({std::cos(2), std::cos(0.2), std::sin(2), std::sin(0.2)})));
  const Tensor q = randn({8});
  const Tensor k = randn({8});
  const auto score = [&](int64_t place) {
    return sum(rope(q, integers(place + 3)) * rope(k, integers(place)));
  };
  CHECK(near(score(1'000'000), score(0)));
  const Tensor half = cast(q, DType::bf16);
  CHECK(same(rope(half, integers(1001)),
             cast(rope(cast(half, DType::f32), integers(1001)), DType::bf16)));
  CHECK(refuses<ShapeError>([] { rope(zeros({2, 3}), arange(2)); }, {"even"}));
  CHECK(refuses<ShapeError>([] { rope(zeros({2, 4}), arange(4)); }, {"positions [4]"}));
}

TEST_CASE("a cache gives what attention over all the steps gives, and can go back") {
  const Tensor q = randn({2, 4, 9, 3});
  const Tensor k = randn({2, 2, 9, 3});
  const Tensor v = randn({2, 2, 9, 5});
  const Tensor whole = attention(q, k, v, {.causal = true});
  nn::KeyValueCache cache(9);
  const auto agrees = [&](int64_t start, int64_t stop) {
    const auto steps = [&](const Tensor& x) { return slice(x, 2, start, stop); };
    return near(cache.attend(steps(q), steps(k), steps(v)), steps(whole));
  };
  CHECK(agrees(0, 5));
  CHECK(agrees(5, 6));
  CHECK(refuses<ValueError>([&] { agrees(5, 9); }, {"10 steps", "capacity is 9"}));
  CHECK(agrees(6, 9));
  cache.truncate(2);
  CHECK(agrees(2, 4));
  CHECK(refuses<ShapeError>([&] { cache.attend(q[Slice{1}], k[Slice{1}], v[Slice{1}]); },
                            {"2 sequences"}));
  CHECK(refuses<TapeError>([&] { cache.attend(q, variable(k.shape()), v); }, {"NoGrad"}));
  CHECK(cache.lengths() == std::vector<int64_t>{4, 4});
}

TEST_CASE("sampling keeps the likeliest classes, in their proportions") {
  const Tensor logits = broadcast_to(log(tensor({0.1, 0.4, 0.2, 0.3})), {20'000, 4});
  const auto follows = [&](SamplingOptions options, const NestedList& weights) {
    const Tensor counts = sum(one_hot(sample_logits(logits, options), 4), 0);
    return near(counts / 20'000, tensor(weights) / sum(tensor(weights)), 0.03) &&
           same(counts > 0, tensor(weights) > 0);
  };
  CHECK(follows({}, {1, 4, 2, 3}));
  CHECK(follows({.temperature = 0}, {0, 1, 0, 0}));
  CHECK(follows({.temperature = 0.5}, {1, 16, 4, 9}));
  CHECK(follows({.top_k = 3}, {0, 4, 2, 3}));
  CHECK(follows({.top_k = 9, .top_p = 0.6}, {0, 4, 0, 3}));
  CHECK(follows({.top_k = 2, .top_p = 0.5}, {0, 1, 0, 0}));
  CHECK(refuses<ValueError>([&] { sample_logits(logits, {.top_p = 0}); }, {"top_p"}));
}

TEST_CASE("a compiled call that fails leaves a cache as it was") {
  nn::KeyValueCache cache(3);
  const Tensor x = ones({1, 1, 1, 2});
  const auto step = compile([&](const Tensor& own, const Tensor& id) {
    const Tensor y = cache.attend(own, own, own);
    return y + embedding(ones({2, 2}), id);
  });
  step(x, integers({0}));
  CHECK(refuses<IndexError>([&] { step(4 * x, integers({7})); }));
  CHECK(near(cache.attend(0 * x, 3 * x, 3 * x), 2 * x));
}

TEST_CASE("DebugMode has nothing to say of the broadcasts inside an op") {
  const DebugMode debugging;
  CHECK(warnings_of([] {
          const Tensor x = randn({2, 3, 4, 6});
          rope(x, reshape(arange(3), {3, 1}));
          outer(arange(2), arange(3));
          grid_sample(x, randn({2, 5, 5, 2}));
          nn::random_crop(x, 2);
          attention(x, x, x, {.causal = true, .bias = randn({4})});
        }).empty());
}
