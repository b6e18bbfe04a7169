#include "support/testing.h"

namespace {

Tensor picks(const NestedList& list) { return tensor(list, DType::i64); }

Tensor two_by_three() { return tensor({{1, 2, 3}, {4, 5, 6}}); }

}  // namespace

TEST_CASE("the indexing ops pick and place the right elements, in any dtype and layout") {
  const DType dtype = GENERATE(DType::f32, DType::f64, DType::i32, DType::u8);
  const Layout layout = GENERATE(Layout::dense, Layout::column_major, Layout::strided);
  const auto of = [&](const NestedList& list) { return relaid(tensor(list, dtype), layout); };
  const Tensor x = of({{1, 2, 3}, {4, 5, 6}});
  const Tensor list = relaid(tensor({2, 0, 2}, DType::i32), layout);
  const Tensor grid = relaid(picks({{2, 2}, {1, 0}}), layout);
  const Tensor values = of({{10, 20}, {30, 40}});

  CHECK(same(index_select(x, -1, list), of({{3, 1, 3}, {6, 4, 6}})));
  CHECK(same(index_select(x, 0, picks(1)), of({{4, 5, 6}})));
  CHECK(same(index_add(x, 1, list, x), of({{3, 2, 7}, {9, 5, 16}})));
  CHECK(same(gather(x, 1, grid), of({{3, 3}, {5, 4}})));
  CHECK(same(gather(x, 0, picks({{1, 0}})), of({{4, 2}})));
  CHECK(same(scatter_add(x, 1, grid, values), of({{1, 2, 33}, {44, 35, 6}})));
  CHECK(same(scatter(x, 1, grid, values), of({{1, 2, 20}, {40, 30, 6}})));
  CHECK(same(scatter(x, 0, picks({{1, 0}}), 9), of({{1, 9, 3}, {9, 5, 6}})));
  CHECK(same(x, of({{1, 2, 3}, {4, 5, 6}})));

  index_assign(x, 1, list, of({{10, 20, 30}, {40, 50, 60}}));
  CHECK(same(x, of({{20, 2, 30}, {50, 5, 60}})));
}

TEST_CASE("a repeated index adds its gradients, but a value that scatter overwrites gets none") {
  const Tensor x = two_by_three().set_requires_grad();
  const Tensor values = ones({2, 2}).set_requires_grad();
  const Tensor grid = picks({{2, 2}, {1, 0}});
  CHECK(same(grad(gather(x, 1, grid), {x}, {.seed = tensor({{1, 2}, {3, 4}})})[0],
             tensor({{0, 0, 3}, {4, 3, 0}})));
  const auto grads = grad(scatter(x, 1, grid, values), {x, values}, {.seed = two_by_three()});
  CHECK(same(grads[0], tensor({{1, 2, 0}, {0, 0, 6}})));
  CHECK(same(grads[1], tensor({{0, 3}, {5, 4}})));
}

TEST_CASE("many float32 values that meet at one index add up accurately") {
  const Tensor total = index_add(zeros({1}), 0, zeros({200'000}, DType::i64), full({200'000}, 0.1));
  CHECK(near(total, tensor({20'000}), 1e-6));
}

TEST_CASE("the indexing ops refuse indices that are out of range or of the wrong kind") {
  const Tensor x = two_by_three();
  CHECK(refuses<IndexError>([&] { index_select(x, 1, picks({0, 3})); },
                            {"index_select", "index 3", "axis 1", "[2, 3]"}));
  CHECK(refuses<IndexError>([&] { gather(x, 0, picks({{-1}})); }, {"gather", "index -1"}));
  CHECK(refuses<IndexError>([&] { scatter(x, 0, picks({{2}}), 0); }, {"scatter", "index 2"}));
  CHECK(refuses<IndexError>([&] { index_add(x, 0, picks({0, 2}), x); }, {"index_add", "index 2"}));
  CHECK(refuses<DTypeError>([&] { gather(x, 0, zeros({1, 1})); }, {"gather", "float32"}));
  CHECK(refuses<ShapeError>([&] { gather(x, 1, picks({{0}, {0}, {0}})); }, {"[3, 1]", "[2, 3]"}));
  CHECK(refuses<ShapeError>([&] { index_select(x, 0, picks({{0}})); }, {"list"}));
  CHECK(
      refuses<ShapeError>([&] { scatter_add(x, 0, picks({{0}}), x); }, {"scatter_add", "[1, 1]"}));
  CHECK(refuses<ShapeError>([&] { index_select(x, 2, picks({0})); }, {"index_select", "2"}));
}

TEST_CASE("index_assign broadcasts, converts, and writes through a view") {
  const Tensor x = two_by_three();
  index_assign(x, 1, picks({0, 2}), picks({{7}, {8}}));
  CHECK(same(x, tensor({{7, 2, 7}, {8, 5, 8}})));
  index_assign(select(x, 0, 1), 0, picks({1}), -1);
  index_assign(x, 0, zeros({0}, DType::i64), 99);
  CHECK(same(x, tensor({{7, 2, 7}, {8, -1, 8}})));
}

TEST_CASE("index_assign copes with values and indices that overlap the target") {
  const Tensor x = two_by_three();
  index_assign(x, 1, picks({1, 2, 0}), x);
  CHECK(same(x, tensor({{3, 1, 2}, {6, 4, 5}})));
  const Tensor order = picks({1, 2, 0});
  index_assign(order, 0, order, picks({1000, 2000, 3000}));
  CHECK(same(order, picks({3000, 1000, 2000})));
}

TEST_CASE("index_assign makes a saved value stale, unless it refuses") {
  const Tensor x = two_by_three().set_requires_grad();
  const Tensor loss = sum(x * x);
  CHECK(refuses<IndexError>([&] { index_assign(x, 1, picks({0, 3}), 0); }, {"index_assign", "3"}));
  CHECK(refuses<ShapeError>([&] { index_assign(x, 1, picks({0, 1}), zeros({3})); },
                            {"[3]", "[2, 2]"}));
  CHECK(refuses<TapeError>([&] { index_assign(variable({2, 3}), 0, picks({0}), variable({3})); },
                           {"detach"}));
  CHECK(refuses<ValueError>([&] { index_assign(expand(x, {2, 2, 3}), 0, picks({0}), 0); },
                            {"index_assign", "expanded"}));
  CHECK(same(x, two_by_three()));
  loss.backward({.retain_graph = true});

  const NoGrad off;
  index_assign(x, 0, picks({0}), 0);
  CHECK(refuses<TapeError>([&] { loss.backward(); }, {"Mul"}));
}

TEST_CASE("one_hot adds an axis of classes") {
  CHECK(same(one_hot(picks({{2}, {0}}), 3), picks({{{0, 0, 1}}, {{1, 0, 0}}})));
  CHECK(same(one_hot(tensor(1, DType::u8), 2, DType::f32), tensor({0, 1})));
  CHECK(one_hot(zeros({0}, DType::i64), 4).shape() == Shape{0, 4});
  CHECK(refuses<IndexError>([] { one_hot(picks({3}), 3); }, {"one_hot", "index 3"}));
  CHECK(refuses<DTypeError>([] { one_hot(zeros({1}), 3); }, {"one_hot", "float32"}));
  CHECK(refuses<ValueError>([] { one_hot(picks({0}), -1); }, {"one_hot", "-1"}));
}

TEST_CASE("ops along the other axes treat a LoD batch as its sequences one at a time") {
  const std::vector<int64_t> lengths = {0, 2, 0, 3};
  const Lod lod = Lod::from_lengths({lengths});
  const Tensor x = variable({5, 3, 4});
  const Tensor list = picks({3, 0, 3, 1});
  const auto places = [](const Tensor& rows) { return cast(rows > 0, DType::i64); };
  const std::map<std::string, std::function<Tensor(const Tensor&)>> ops = {
      {"index_select", [&](const Tensor& rows) { return index_select(rows, 2, list); }},
      {"index_add", [&](const Tensor& rows) { return index_add(rows, 2, list, rows); }},
      {"gather", [&](const Tensor& rows) { return gather(rows, 2, places(rows)); }},
      {"scatter_add", [&](const Tensor& rows) { return scatter_add(rows, 1, places(rows), rows); }},
      {"scatter", [&](const Tensor& rows) { return scatter(rows, 1, places(rows), rows); }},
      {"sort", [](const Tensor& rows) { return sort(rows, 1).values; }},
      {"topk", [](const Tensor& rows) { return topk(rows, 2).values; }},
      {"cumsum", [](const Tensor& rows) { return cumsum(rows, 1); }},
      {"triangles", [](const Tensor& rows) { return triu(tril(rows, 1)); }},
  };
  for (const auto& [name, op] : ops) {
    INFO(name);
    const Tensor batch = op(with_lod(x, lod));
    Inputs pieces;
    for (const Tensor& sequence : split(x, lengths)) pieces.push_back(op(sequence));
    const Tensor seed = randn(batch.shape(), DType::f64);
    CHECK(batch.lod() == lod);
    CHECK(same(batch, concat(pieces)));
    CHECK(near(grad(batch, {x}, {.seed = seed})[0], grad(concat(pieces), {x}, {.seed = seed})[0]));
  }

  const Tensor ragged = with_lod(x, lod);
  CHECK(one_hot(argsort(ragged), 4).lod() == lod);
  CHECK(cumsum(ragged, 0).lod().empty());
  CHECK(sort(ragged, 0).values.lod().empty());
  CHECK(index_select(ragged, 0, list).lod().empty());
}
