#include <cmath>

#include "support/devices.h"
#include "support/testing.h"

namespace {

Tensor attention_formula(const Inputs& in, const AttentionOptions& options) {
  const Tensor q = cast(in[0], DType::f64);
  const Tensor k = cast(in[1], DType::f64);
  Tensor scores =
      matmul(q, transpose(k, -1, -2)) * options.scale.value_or(1 / std::sqrt(q.size(-1)));
  if (options.mask.defined()) scores = where(options.mask, scores, -INFINITY);
  if (options.causal)
    scores = where(expand_dims(arange(q.size(-2)), 1) >= arange(k.size(-2)), scores, -INFINITY);
  return cast(matmul(dropout(softmax(scores, -1), options.dropout), in[2]), in[0].dtype());
}

// Runs both from the same random state, and compares their results and gradients.
void check_same_attention(const Function& actual, const Function& expected, const Inputs& in) {
  const auto run = [&](const Function& f) {
    Generator generator(4);
    const UseGenerator use(generator);
    const Tensor y = f(in);
    manual_seed(5);
    std::vector<Tensor> results = grad(y, in, {.seed = randn_like(y)});
    results.push_back(y);
    return results;
  };
  const std::vector<Tensor> wanted = run(expected);
  on_every_instruction_set([&] {
    const std::vector<Tensor> results = run(actual);
    for (size_t i = 0; i < results.size(); ++i) {
      INFO("result " << i);
      CHECK(near(results[i], wanted[i], in[0].dtype() == DType::f32 ? 2e-5 : 1e-11));
    }
  });
}

void check_attention(const Inputs& in, const AttentionOptions& options) {
  check_same_attention([&](const Inputs& t) { return attention(t[0], t[1], t[2], options); },
                       [&](const Inputs& t) { return attention_formula(t, options); }, in);
}

}  // namespace

TEST_CASE("attention follows its formula at any size, causal, masked, or both with dropout") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const auto [queries, keys, features, outputs] =
      GENERATE(std::array{1, 1, 1, 1}, std::array{1, 70, 8, 3}, std::array{37, 37, 16, 32},
               std::array{50, 9, 5, 19}, std::array{20, 131, 67, 2});
  INFO(queries << " queries and " << keys << " keys in " << dtype);
  const Inputs in = {variable({2, queries, features}, dtype), variable({2, keys, features}, dtype),
                     variable({2, keys, outputs}, dtype)};
  const Tensor mask = rand({2, queries, keys}) < 0.6;
  check_attention(in, {});
  check_attention(in, {.causal = true, .scale = -0.3});
  check_attention(in, {.mask = mask});
  check_attention(in, {.causal = true, .mask = mask, .dropout = 0.3});
}

TEST_CASE("attention broadcasts its leading axes and its mask") {
  const Inputs in = {variable({2, 1, 18, 4}), variable({3, 5, 4}), variable({5, 2})};
  for (const Shape& shape : {Shape(), Shape{5}, Shape{18, 1}, Shape{2, 1, 1, 5}, Shape{3, 18, 5}})
    check_attention(in, {.mask = relaid(rand(shape) < 0.8, Layout::column_major)});
}

TEST_CASE("one long head is shared among threads, with the same bits on any number") {
  check_attention({variable({530, 3}), variable({40, 3}), variable({40, 2})}, {.dropout = 0.1});
  check_attention({variable({530, 3}), variable({0, 3}), variable({0, 2})}, {});
  CHECK(same_on_any_threads([] {
    const Tensor x = variable({2, 520, 4}, DType::f32);
    const Tensor y = attention(x, x, x, {.causal = true});
    return std::vector{y, grad(y, {x}, {.seed = randn_like(y)})[0]};
  }));
}

TEST_CASE("a query that may see no key gives zeros, with zero gradient") {
  const Tensor x = variable({3, 4});
  const Tensor y = attention(x, x, x, {.mask = zeros({3, 3}, DType::boolean)});
  CHECK(same(y, zeros_like(y)));
  for (const bool create_graph : {true, false})
    CHECK(same(grad(y, {x}, {.seed = randn_like(y), .create_graph = create_graph})[0],
               zeros_like(x)));
  CHECK(same(attention(x, zeros({0, 4}), zeros({0, 2})), zeros({3, 2}, DType::f64)));
}

TEST_CASE("attention does not overflow, and passes on a NaN score unless it is masked") {
  const Tensor q = tensor({{1e4}, {-1e4}});
  const Tensor v = tensor({{3}, {5}});
  on_every_instruction_set([&] {
    CHECK(same(attention(q, q, v), v));
    const Tensor k = tensor({{1}, {NAN}});
    CHECK(same(attention(q, k, v, {.causal = true}), tensor({{3}, {NAN}})));
    CHECK(same(attention(q, flip(k, 0), v), tensor({{NAN}, {NAN}})));
    CHECK(same(attention(q, k, v, {.mask = arange(2) < 1}), tensor({{3}, {3}})));
  });
}

TEST_CASE("attention's memory grows with the rows, not with the scores") {
  constexpr int64_t length = 2048;
  const Tensor x = variable({length, 1, 4}, DType::f32);
  const auto peak_of = [&](const std::function<Tensor()>& attend) {
    const int usual = num_threads();
    set_num_threads(2);
    const int64_t before = live_bytes();
    reset_peak_memory();
    sum(attend()).backward();
    set_num_threads(usual);
    return memory_use().peak - before;
  };
  constexpr int64_t scores = length * length * 4;
  CHECK(peak_of([&] {
          const Tensor rows = squeeze(x, 1);
          return attention(rows, rows, rows, {.causal = true, .mask = arange(length) < 2000});
        }) < scores / 4);

  // One sequence of 1048 among a hundred of 10: padding them all would take 444 MB.
  std::vector<int64_t> lengths(100, 10);
  lengths.push_back(length - 1000);
  const Tensor ragged = with_lod(x, Lod::from_lengths({lengths}));
  CHECK(peak_of([&] { return sequence_attention(ragged, ragged, ragged); }) < scores / 4);
}

TEST_CASE("sequence_attention gives a batch what attention gives its sequences one at a time") {
  const bool causal = GENERATE(false, true);
  const std::vector<int64_t> queries = {0, 35, 2, 0, 4, 1};
  const bool cross = GENERATE(false, true);
  const std::vector<int64_t> keys = cross ? std::vector<int64_t>{3, 7, 0, 0, 70, 1} : queries;
  const Lod q_lod = Lod::from_lengths({{2, 0, 4}, queries});
  const Lod k_lod = Lod::from_lengths({keys});
  const Inputs in = {with_lod(variable({q_lod.rows(), 2, 5}), q_lod),
                     with_lod(variable({k_lod.rows(), 2, 5}), k_lod),
                     with_lod(variable({k_lod.rows(), 2, 3}), k_lod)};
  CHECK(sequence_attention(in[0], in[1], in[2], causal).lod() == q_lod);

  const auto one_at_a_time = [&](const Inputs& t) {
    const auto cut = [](const Tensor& x, const std::vector<int64_t>& lengths) {
      return split(transpose(x, 0, 1), lengths, 1);
    };
    Inputs parts = cut(t[0], queries);
    const Inputs k = cut(t[1], keys);
    const Inputs v = cut(t[2], keys);
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = attention(parts[i], k[i], v[i], {.causal = causal});
    return transpose(concat(parts, 1), 0, 1);
  };
  check_same_attention(
      [&](const Inputs& t) { return sequence_attention(t[0], t[1], t[2], causal); }, one_at_a_time,
      in);
}

TEST_CASE("sequence_attention's kernel and its composed backward drop the same weights") {
  const Tensor x = with_lod(variable({41, 2, 3}), Lod::from_lengths({{3, 0, 37, 1}}));
  const Tensor y = sequence_attention(x, x, x, {.causal = true, .dropout = 0.25});
  const Tensor seed = randn_like(y);
  const Tensor composed = grad(y, {x}, {.seed = seed, .create_graph = true})[0];
  CHECK(near(grad(y, {x}, {.seed = seed})[0], composed, 1e-11));
  CHECK_FALSE(allclose(y, sequence_attention(x, x, x, true)));
}

TEST_CASE("sequence_attention takes a batch of no sequences") {
  const Tensor x = with_lod(variable({0, 2, 3}), Lod::from_offsets({{0}}));
  const Tensor y = sequence_attention(x, x, x);
  CHECK(y.lod() == x.lod());
  for (const bool create_graph : {true, false})
    CHECK(grad(sum(y), {x}, {.create_graph = create_graph})[0].shape() == x.shape());
}

TEST_CASE("attention keeps the LoD of the rows that it keeps") {
  const Tensor q = with_lod(variable({3, 4}), Lod::from_lengths({{1, 2}}));
  const Tensor k = with_lod(variable({3, 4}), Lod::from_lengths({{3}}));
  CHECK(attention(q, k, k).lod() == q.lod());
  CHECK(
      gradcheck([](const Inputs& t) { return attention(t[0], t[1], t[1]); }, {q, k}, {.order = 2}));
  CHECK(attention(q, expand_dims(k, 0), k).lod().empty());
}

TEST_CASE("attention refuses what does not fit, and names it") {
  const Tensor x = ones({2, 3, 4});
  CHECK(refuses<ShapeError>([&] { attention(x, ones({2, 3, 5}), x); }, {"attention", "[2, 3, 5]"}));
  CHECK(refuses<ShapeError>([&] { attention(x, x, ones({2, 5, 4})); }, {"[2, 5, 4]"}));
  CHECK(refuses<ShapeError>([&] { attention(x, ones({3, 3, 4}), x); }, {"[3, 3, 4]", "broadcast"}));
  CHECK(refuses<ShapeError>([&] { attention(ones({4}), x, x); }, {"[4]"}));
  CHECK(refuses<DTypeError>([&] { attention(x, x, cast(x, DType::i64)); }, {"int64"}));
  CHECK(refuses<DTypeError>([&] { attention(x, x, x, {.mask = ones({3, 3})}); }, {"mask", "bool"}));
  CHECK(refuses<ShapeError>([&] { attention(x, x, x, {.mask = x > 0}); }, {"[2, 3, 3]"}));
  CHECK(refuses<ValueError>([&] { attention(x, x, x, {.dropout = 2}); }, {"dropout", "2"}));
  CHECK(refuses<ValueError>([&] { attention(x, x, x, {.scale = NAN}); }, {"scale"}));

  const Tensor one = with_lod(x, Lod::from_lengths({{2}}));
  const Tensor two = with_lod(x, Lod::from_lengths({{1, 1}}));
  CHECK(refuses<LodError>([&] { sequence_attention(one, x, one); }, {"k has no LoD"}));
  CHECK(refuses<LodError>([&] { sequence_attention(one, two, two); }, {"1 sequences", "has 2"}));
  CHECK(refuses<LodError>([&] { sequence_attention(one, one, two); }, {"[[0, 1, 2]]"}));
  CHECK(refuses<ShapeError>([&] { sequence_attention(flatten(one, 1), one, one); }, {"[2, 12]"}));
  CHECK(refuses<ValueError>([&] { sequence_attention(one, one, one, {.mask = x > 0}); }, {"mask"}));
}

TEST_CASE("a hidden key or value that is not finite changes nothing", "[device]") {
  const Tensor q = randn({1, 2}), k = randn({2, 2}), v = tensor({{5}, {NAN}});
  const Tensor bad_k = concat({k[Slice{0, 1}], full({1, 2}, NAN)});
  const std::vector<AttentionOptions> masks = {
      {.mask = tensor({1, 0}) > 0}, {.causal = true}, {.bias = tensor({0, -INFINITY})}};
  for (const AttentionOptions& mask : masks) {
    const auto attend = [&](const Inputs& in) {
      AttentionOptions there = mask;
      for (Tensor* x : {&there.mask, &there.bias}) *x = x->defined() ? in[3] : *x;
      return attention(in[0], in[1], in[2], there);
    };
    const Inputs in = {clone(q).set_requires_grad(), clone(bad_k).set_requires_grad(),
                       clone(v).set_requires_grad(),
                       mask.bias.defined() ? mask.bias : masks[0].mask};
    check_in_every_way(attend, in, tensor({{5}}));
    for (const bool create_graph : {false, true}) {
      const auto slopes = [&](const Inputs& x) {
        const auto all = grad(sum(attend(x)), {x[0], x[1], x[2]}, {.create_graph = create_graph});
        return concat({flatten(all[0]), flatten(all[1]), flatten(all[2])});
      };
      check_in_every_way(slopes, in, tensor({0, 0, 0, 0, 0, 0, 1, 0}));
    }
  }
  CHECK(near(attention(k, k, v, {.causal = true}), tensor({{5}, {NAN}})));
  CHECK(near(attention(q, k, v, {.bias = zeros({2})}), tensor({{NAN}})));
}
