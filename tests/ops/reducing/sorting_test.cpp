#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/testing.h"

TEST_CASE("sort and topk agree with a stable sort, in every dtype") {
  const DType dtype =
      GENERATE(DType::f32, DType::f64, DType::i32, DType::i64, DType::u8, DType::boolean);
  const bool descending = GENERATE(false, true);
  const Tensor x = cast(randint(-20, 20, {300}), dtype);
  const std::vector<double> values = x.to_vector<double>();
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t i) { return std::pair(descending ? -values[i] : values[i], i); });
  const Tensor expected = from_vector(order);

  CHECK(same(argsort(x, 0, {.descending = descending}), expected));
  CHECK(same(sort(x, 0, {.descending = descending}).values, index_select(x, 0, expected)));
  for (const int64_t k : {0, 1, 4, 100, 300}) {
    const auto [top, indices] = topk(x, k, -1, {.largest = descending});
    CHECK(same(indices, slice(expected, 0, 0, k)));
    CHECK(same(top, index_select(x, 0, indices)));
  }
}

TEST_CASE("sorting puts NaN above infinity, and treats the two zeros as equal") {
  const Tensor x = tensor({NAN, 0.0, INFINITY, -0.0, -NAN, -INFINITY, -1e-40});
  CHECK(same(argsort(x), tensor({5, 6, 1, 3, 2, 0, 4}, DType::i64)));
  CHECK(same(argsort(x, 0, {.descending = true}), tensor({0, 4, 2, 1, 3, 6, 5}, DType::i64)));
  CHECK(same(topk(x, 3).values, tensor({NAN, NAN, INFINITY})));

  using Limits = std::numeric_limits<int64_t>;
  CHECK(same(argsort(tensor({Limits::max(), Limits::max() - 1, Limits::min()}, DType::i64)),
             tensor({2, 1, 0}, DType::i64)));
}

TEST_CASE("sorting works along any axis, and on rank 0 and empty tensors") {
  const Tensor x = relaid(tensor({{{3, 1}, {2, 9}}, {{0, 5}, {4, 7}}}), Layout::column_major);
  CHECK(same(sort(x, 0).values, tensor({{{0, 1}, {2, 7}}, {{3, 5}, {4, 9}}})));
  CHECK(same(topk(x, 1, 1).values, tensor({{{3, 9}}, {{4, 7}}})));
  CHECK(same(topk(tensor(2), 1).values, tensor(2)));
  CHECK(same(argsort(tensor(2)), tensor(0, DType::i64)));
  CHECK(sort(zeros({2, 0})).indices.shape() == Shape{2, 0});
  CHECK(refuses<ValueError>([&] { topk(x, 3); }, {"topk", "k is 3", "[2, 2, 2]"}));
  CHECK(refuses<ValueError>([&] { topk(x, -1); }, {"k is -1"}));
  CHECK(refuses<ShapeError>([&] { argsort(x, 3); }, {"argsort", "3"}));
}

TEST_CASE("cumsum adds along any axis, and widens integers") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  CHECK(same(cumsum(x, 0), tensor({{1, 2, 3}, {5, 7, 9}})));
  CHECK(same(cumsum(x, -1), tensor({{1, 3, 6}, {4, 9, 15}})));
  CHECK(same(cumsum(tensor({200, 200}, DType::u8), 0), tensor({200, 400}, DType::i64)));
  CHECK(same(cumsum(x > 2, 1), tensor({{0, 0, 1}, {1, 2, 3}}, DType::i64)));
  CHECK(same(cumsum(tensor({-1, -2}, DType::i64), 0), tensor({-1, -3}, DType::i64)));
  CHECK(same(cumsum(tensor(2), 0), tensor(2)));
  CHECK(refuses<ShapeError>([&] { cumsum(x, 2); }, {"cumsum", "2"}));

  const Tensor wide = variable({2, 4, 513});
  const Tensor lower = tril(ones({4, 4}, DType::f64));
  const Tensor seed = randn_like(wide);
  CHECK(near(cumsum(wide, 1), matmul(lower, wide), 1e-12));
  CHECK(
      near(grad(cumsum(wide, 1), {wide}, {.seed = seed})[0], matmul(transpose(lower, 0, 1), seed)));
}

TEST_CASE("a long float32 cumsum does not drift") {
  CHECK(near(select(cumsum(full({500'000}, 0.1), 0), 0, -1), tensor(50'000), 1e-6));
}

TEST_CASE("tril and triu keep one side of any diagonal") {
  const Tensor x = randint(1, 9, {2, 3, 5});
  const Tensor offsets = arange(5) - expand_dims(arange(3), 1);
  using Limits = std::numeric_limits<int64_t>;
  for (const int64_t diagonal :
       std::vector<int64_t>{Limits::min(), -3, -2, -1, 0, 1, 4, 5, Limits::max()}) {
    CHECK(same(tril(x, diagonal), where(offsets <= diagonal, x, 0)));
    CHECK(same(triu(x, diagonal), where(offsets >= diagonal, x, 0)));
  }
  CHECK(same(tril(full({2, 2}, NAN)), tensor({{NAN, 0}, {NAN, NAN}})));
  CHECK(same(triu(ones({2, 2}, DType::boolean), 1), tensor({{0, 1}, {0, 0}}, DType::boolean)));
  CHECK(refuses<ShapeError>([] { triu(ones({3})); }, {"triu", "[3]"}));
}

TEST_CASE("sorting, scans, triangles and draws give the same bits on any number of threads") {
  CHECK(same_on_any_threads([] {
    const Tensor x = rand({400, 300});
    return std::vector{topk(x, 3).indices, cumsum(x, 0), cumsum(x, 1), tril(x),
                       multinomial(x, 40, {.replacement = true})};
  }));
}
