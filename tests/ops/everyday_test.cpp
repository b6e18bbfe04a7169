#include <cmath>

#include "support/devices.h"
#include "support/fixtures.h"
#include "support/ragged.h"

namespace {

void op_agrees(const std::string& name, const Function& call) {
  INFO(name);
  nn::Identity no_state;
  agrees_with_pytorch(no_state, load_fixture("everyday", name), call);
}

std::vector<int64_t> list_of(const Tensor& x) { return x.to_vector<int64_t>(); }

Tensor in_sequences(const Tensor& x, const std::vector<int64_t>& lengths) {
  return with_lod(x, Lod::from_lengths({lengths}));
}

}  // namespace

TEST_CASE("the elementwise functions, norms and losses agree with PyTorch") {
  on_every_instruction_set([] {
    op_agrees("formulas", [](const Inputs& in) {
      const Tensor x = in[0];
      return stack({log2(x), log10(x), tan(x), asin(x), acos(x), atan(x), sinh(x), cosh(x),
                    asinh(x), acosh(1 + x), atanh(x), log_sigmoid(8 * x - 4), gelu_tanh(8 * x - 4),
                    hardswish(8 * x - 4)});
    });
    op_agrees("remainder", [](const Inputs& in) { return in[0] % in[1]; });
  });
  op_agrees("quantile", [](const Inputs& in) { return quantile(in[0], 0.3, 1); });
  for (const char* name : {"cdist_few", "cdist_many"})
    op_agrees(name, [](const Inputs& in) { return cdist(in[0], in[1]); });
  op_agrees("cosine", [](const Inputs& in) { return cosine_similarity(in[0], in[1], -1); });
  op_agrees("p_norm", [](const Inputs& in) {
    Inputs norms;
    for (const double p : {0.5, 1.0, 3.0, -2.0, HUGE_VAL}) norms.push_back(p_norm(in[0], p, 1));
    return stack(norms);
  });
  op_agrees("smooth_l1", [](const Inputs& in) { return smooth_l1_loss(in[0], in[1], {0.7}); });
  op_agrees("bce",
            [](const Inputs& in) { return binary_cross_entropy(sigmoid(in[0]), sigmoid(in[1])); });
}

TEST_CASE("resizing, sampling and padding images agree with PyTorch, in either memory order") {
  using enum Interpolation;
  const std::map<std::string, InterpolateOptions> ways = {
      {"nearest", {}},
      {"bilinear", {bilinear}},
      {"bilinear_corners", {bilinear, true}},
      {"bilinear_antialias", {bilinear, false, true}},
      {"bicubic", {bicubic}},
      {"bicubic_corners", {bicubic, true}},
      {"bicubic_antialias", {bicubic, false, true}}};
  for (const auto& way : ways) {
    op_agrees(way.first, [&](const Inputs& in) { return interpolate(in[0], {9, 3}, way.second); });
    op_agrees(way.first, [&](const Inputs& in) {
      const Tensor channels_last = permute(contiguous(permute(in[0], {0, 2, 3, 1})), {0, 3, 1, 2});
      return interpolate(channels_last, {9, 3}, way.second);
    });
  }
  op_agrees("grid_sample", [](const Inputs& in) { return grid_sample(in[0], in[1]); });
  op_agrees("pixel_shuffle", [](const Inputs& in) { return pixel_shuffle(in[0], 2); });
  op_agrees("pad_reflect", [](const Inputs& in) { return pad(in[0], 2, 3, 2, PadMode::reflect); });
  op_agrees("pad_circular",
            [](const Inputs& in) { return pad(in[0], 2, 3, 2, PadMode::circular); });
  op_agrees("pad_replicate",
            [](const Inputs& in) { return pad(in[0], 2, 3, 2, PadMode::replicate); });
  CHECK(refuses<ShapeError>([] { pad(zeros({4}), 0, 4, 0, PadMode::reflect); }, {"at most 3"}));
  CHECK(refuses<ValueError>([] { interpolate(zeros({1, 1, 2, 2}), 4, {.antialias = true}); }));
}

TEST_CASE("ctc_loss on ragged batches agrees with PyTorch on padded ones") {
  const Tensor labels = in_sequences(integers({0, 0, 3, 2, 3, 2, 2}), {2, 3, 0, 2});
  const auto loss = [&](const Tensor& logits, CtcOptions options) {
    return ctc_loss(in_sequences(log_softmax(logits, 1), {4, 6, 2, 2}), labels, options);
  };
  op_agrees("ctc_none", [&](const Inputs& in) { return loss(in[0], {1, Reduction::none, true}); });
  op_agrees("ctc_mean", [&](const Inputs& in) { return loss(in[0], {1, Reduction::mean, true}); });
  CHECK(list_of(isinf(loss(randn({14, 4}), {1, Reduction::none}))) ==
        std::vector<int64_t>{0, 0, 0, 1});
  CHECK(refuses<ValueError>([&] { loss(randn({14, 4}), {}); }, {"a label is the blank"}));
  CHECK(refuses<IndexError>([&] { loss(randn({14, 3}), {1}); }, {"3"}));
  CHECK(refuses<LodError>([&] { ctc_loss(in_sequences(randn({3, 4}), {3}), labels, {1}); },
                          {"1 sequences", "4"}));
}

TEST_CASE("the distributions agree with PyTorch") {
  using namespace distributions;
  const auto summary = [](const auto& p, const auto& q, const Tensor& value) {
    return stack({p.log_prob(value), p.entropy(), kl_divergence(p, q)});
  };
  op_agrees("categorical", [&](const Inputs& in) {
    return summary(Categorical(in[0]), Categorical(in[1]), in[2]);
  });
  op_agrees("bernoulli", [&](const Inputs& in) {
    return summary(Bernoulli(in[0]), Bernoulli(in[1]), integers({1, 0, 1}));
  });
  op_agrees("normal", [&](const Inputs& in) {
    return summary(Normal(in[0], exp(in[1])), Normal(in[1], exp(in[0])), in[2]);
  });
}

TEST_CASE("samples follow their distribution, and never take a class that is ruled out") {
  using namespace distributions;
  constexpr int64_t draws = 20'000;
  const Tensor odds = tensor({{0.0, 0.2, 0.0, 0.8, 0.0}, {0.5, 0.0, 0.25, 0.0, 0.25}});
  const Tensor logits = log(odds).set_requires_grad();
  const Categorical classes(logits);
  const Tensor shares = mean(cast(one_hot(classes.sample({draws}), 5), DType::f32), 0);
  CHECK(near(shares, odds, 0.02));
  CHECK(same(shares > 0, odds > 0));
  CHECK(all(isfinite(grad(sum(classes.entropy()), {logits})[0])).item<bool>());

  CHECK(near(mean(Bernoulli(tensor({-1.0, 2.0})).sample({draws}), 0), sigmoid(tensor({-1.0, 2.0})),
             0.02));
  const Tensor spread = tensor({0.5, 3.0}).set_requires_grad();
  const Normal normal(tensor(4.0), spread);
  CHECK(near(mean(normal.sample({draws}), 0), full({2}, 4.0), 0.02));
  CHECK(near(grad(sum(stddev(normal.rsample({draws}), 0)), {spread})[0], ones({2}), 0.02));
  CHECK_FALSE(normal.sample().requires_grad());

  CHECK(refuses<ValueError>([] { Categorical(full({2}, -HUGE_VAL)).sample(); }, {"all -inf"}));
  CHECK(refuses<IndexError>([&] { classes.log_prob(integers({0, 5})); }, {"5"}));
  CHECK(refuses<ValueError>([] { Normal(zeros({2}), tensor({1.0, 0.0})); }, {"stddev"}));
}

TEST_CASE("integer division rounds down, exactly, and refuses a divisor of 0") {
  constexpr int64_t large = (int64_t{1} << 60) + 1;
  const Tensor a = from_vector(std::vector<int64_t>{7, -7, 7, -7, large, INT64_MIN});
  const Tensor b = integers({2, 2, -2, -2, 2, -1});
  CHECK(list_of(floor_divide(a, b)) == std::vector<int64_t>{3, -4, -4, 3, large / 2, INT64_MIN});
  CHECK(list_of(a % b) == std::vector<int64_t>{1, 1, -1, -1, 1, 0});
  CHECK(list_of(cast(integers({200}), DType::u8) % 300) == std::vector<int64_t>{200});
  CHECK(refuses<ValueError>([&] { a % 0; }, {"divisor is 0"}));
  CHECK(refuses<ValueError>([&] { floor_divide(1, a - 7); }, {"divisor is 0"}));
  CHECK(
      same(floor_divide(tensor({1.0, -1.0, 0.0}), 0), tensor({HUGE_VAL, -HUGE_VAL, std::nan("")})));
  CHECK(floor_divide(full({}, 1.0, DType::f64), 0.1).item<double>() == 9);
}

TEST_CASE("the logical operators take masks alone") {
  const Tensor a = arange(4) < 2;
  const Tensor b = arange(4) % 2 < 1;
  CHECK(list_of(stack({a & b, a | b, a ^ b, !a})) ==
        std::vector<int64_t>{1, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 1});
  CHECK(refuses<DTypeError>([&] { static_cast<void>(a & arange(4)); }, {"int64", "logical_and"}));
}

TEST_CASE("values at the edges stay finite where the mathematics does") {
  const Tensor edges = tensor({-HUGE_VAL, -200.0, 0.0, 200.0});
  CHECK(near(logaddexp(edges, edges)[Slice{1}], edges[Slice{1}] + std::log(2)));
  CHECK(logaddexp(edges, edges)[0].item<double>() == -HUGE_VAL);
  CHECK(near(log_sigmoid(edges[Slice{1}]), tensor({-200.0, -std::log(2), 0.0})));
  CHECK(same(hardsigmoid(edges), tensor({0.0, 0.0, 0.5, 1.0})));
  CHECK(same(xlogy(zeros({2}), tensor({0.0, HUGE_VAL})), zeros({2})));
  CHECK(same(nan_to_num(tensor({std::nan(""), 2.0}), 5), tensor({5.0, 2.0})));
  CHECK(all(isfinite(nan_to_num(edges))).item<bool>());
  CHECK(near(p_norm(full({8}, 1e30), 3, 0), tensor(2e30)));
  CHECK(same(binary_cross_entropy(tensor({0.0, 1.0}), ones({2}), {Reduction::none}),
             tensor({100.0, 0.0})));
  const Tensor a = randn({50});
  const Tensor b = randn({50});
  CHECK(same(lerp(a, b, 1), b));

  const Tensor points = variable({30, 3}, DType::f32);
  CHECK(same(diagonal(cdist(points, points)), zeros({30})));
  CHECK(all(isfinite(grad(sum(cdist(points, points)), {points})[0])).item<bool>());
  const Tensor factors = tensor({2.0, 0.0, 3.0, 0.0}).set_requires_grad();
  CHECK(same(grad(sum(cumprod(factors, 0)), {factors})[0], tensor({1.0, 8.0, 0.0, 0.0})));
}

TEST_CASE("counting, searching and repeating") {
  using List = std::vector<int64_t>;
  const Tensor x = integers({{3, 0, 1}, {0, 3, 3}});
  CHECK(same(nonzero(x), integers({{0, 0}, {0, 2}, {1, 1}, {1, 2}})));
  CHECK(nonzero(0 * x).shape() == Shape{0, 2});
  CHECK(list_of(bincount(flatten(x))) == List{2, 1, 0, 3});
  CHECK(refuses<ValueError>([] { bincount(integers({1, -2})); }, {"-2"}));
  const auto [values, inverse, counts] = unique(x);
  CHECK(list_of(values) == List{0, 1, 3});
  CHECK(list_of(counts) == List{2, 1, 3});
  CHECK(same(values[inverse], x));
  CHECK(list_of(searchsorted(integers({1, 3, 3, 5}), integers({0, 3, 6}))) == List{0, 1, 4});
  CHECK(list_of(searchsorted(integers({1, 3, 3, 5}), integers({3}), {.right = true})) == List{3});

  CHECK(list_of(repeat_interleave(arange(2), 2, 0)) == List{0, 0, 1, 1});
  CHECK(list_of(repeat_interleave(arange(3), integers({2, 0, 1}), 0)) == List{0, 0, 2});
  CHECK(
      refuses<ValueError>([] { repeat_interleave(arange(2), integers({2, -1}), 0); }, {"below 0"}));
  CHECK(list_of(roll(arange(4), -5, 0)) == List{1, 2, 3, 0});
  CHECK(chunk(arange(5), 3).back().shape() == Shape{1});
  const std::vector<Tensor> grids = meshgrid({arange(2), arange(3)});
  CHECK(same(grids[0] * grids[1], outer(arange(2), arange(3))));
  CHECK(same(diag(diag(x)), integers({{3, 0}, {0, 3}})));
  CHECK(squeeze(unflatten(x, 1, {1, -1, 1})).shape() == x.shape());
}

TEST_CASE("argmax searches each row of an expanded tensor") {
  CHECK(same(argmax(broadcast_to(tensor({1, 4, 2}), {300, 3}), 1), ones({300}, DType::i64)));
}

TEST_CASE("segments and positions match those of sequences") {
  const Tensor x = ragged_variable({{3, 0, 2}}, {2});
  CHECK(list_of(sequence_positions(x)) == std::vector<int64_t>{0, 1, 2, 0, 1});
  const Tensor order = integers({4, 0, 3, 1, 2});
  check_same_with_gradients(segment_softmax(500 * x[order], integers({0, 0, 0, 2, 2})[order], 3),
                            sequence_softmax(500 * x)[order], {x});
  check_same_with_gradients(segment_softmax(x, integers({0, 0, 0, 2, 2}), 3), sequence_softmax(x),
                            {x});
}

TEST_CASE("svd, qr and eigh give orthonormal factors that multiply back") {
  const auto gram = [](const Tensor& q) { return matmul(transpose(q, -1, -2), q); };
  for (const Shape& shape : {Shape{2, 5, 3}, Shape{3, 5}, Shape{40, 40}}) {
    const Tensor a = randn(shape, DType::f64);
    const int64_t k = std::min(shape[-1], shape[-2]);
    const Tensor identity =
        broadcast_to(diag(ones({k}, DType::f64)), shape.with_size(-1, k).with_size(-2, k));
    const auto [u, s, vh] = svd(a);
    CHECK(near(matmul(u * expand_dims(s, -2), vh), a, 1e-12));
    CHECK(near(gram(u), identity, 1e-12));
    const auto [q, r] = qr(a);
    CHECK(near(matmul(q, triu(r)), a, 1e-12));
    CHECK(near(gram(q), identity, 1e-12));
    const auto [values, vectors] = eigh(gram(a));
    CHECK(near(flip(values, -1)[{ellipsis, Slice{0, k}}], square(s), 1e-12));
    CHECK(near(matmul(gram(a), vectors), vectors * expand_dims(values, -2), 1e-12));
  }
  CHECK(refuses<ValueError>([] { svd(full({2, 2}, std::nan(""))); }, {"svd"}));
  const Tensor equal_values = diag(ones({3}, DType::f64)).set_requires_grad();
  CHECK(near(grad(sum(eigh(equal_values).values), {equal_values})[0], equal_values, 1e-12));
}

TEST_CASE("the composed ops work on a device", "[device]") {
  check_against_cpu(tested_device(), [] {
    const Tensor ids = integers({2, 0, 2, 1});
    const Tensor x = reshape(sin(arange(16.0)), {4, 4});
    return std::vector{
        unique(ids).counts,
        bincount(ids),
        floor_divide(ids - 3, 2),
        segment_softmax(x, ids, 3),
        interpolate(x[{new_axis, new_axis}], 3, {Interpolation::bilinear}),
        ctc_loss(in_sequences(log_softmax(x, 1), {4}), in_sequences(ids[Slice{2}], {2}))};
  });
}
