#include <array>

#include "support/testing.h"

namespace {

// The calls that the API rules out, and beside each the one that was meant.
template <class T>
concept AssignsToView = requires(T x) { slice(x, 0, 0, 1) = x; };
template <class T>
concept AssignsToHandle = requires(T x) { x = slice(x, 0, 0, 1); };
template <class Axis>
concept NamesAnAxis = requires(Tensor x, Axis axis) { spool::max(x, axis); };
template <class Axis>
concept SumsOver = requires(Tensor x, Axis axis) { sum(x, axis); };
template <class A, class B>
concept IsSpoolPower = requires(A a, B b) { spool::pow(a, b); };
template <class A, class B>
concept IsSpoolMaximum = requires(A a, B b) { spool::maximum(a, b); };

}  // namespace

TEST_CASE("the calls that the API rules out do not compile") {
  STATIC_REQUIRE((AssignsToView<Tensor> && AssignsToHandle<Tensor>));
  STATIC_REQUIRE((!SumsOver<bool> && SumsOver<int> && SumsOver<size_t>));
  STATIC_REQUIRE((!NamesAnAxis<double> && !NamesAnAxis<float> && NamesAnAxis<int>));
  STATIC_REQUIRE(
      (!IsSpoolPower<double, int> && IsSpoolPower<double, Tensor> && IsSpoolPower<Tensor, int>));
  STATIC_REQUIRE((!IsSpoolMaximum<int, int> && IsSpoolMaximum<Tensor, Tensor>));
  STATIC_REQUIRE(std::is_same_v<decltype(pow(0.9, 3)), double>);
  STATIC_REQUIRE(
      (!std::is_copy_constructible_v<nn::Linear> && std::is_move_constructible_v<nn::Linear>));
  STATIC_REQUIRE((!std::is_copy_constructible_v<NoGrad> && !std::is_convertible_v<Tensor, bool>));
}

TEST_CASE("elements are read by conversion, or in place with the right dtype and layout") {
  const Tensor x = tensor({{1.5, 2}, {3, 4}});
  CHECK(transpose(x, 0, 1).to_vector<int>() == std::vector{1, 3, 2, 4});
  CHECK(x.data<float>()[1] == 2);
  CHECK(full({1}, INT64_MAX, DType::i64).item<int64_t>() == INT64_MAX);
  CHECK(from_vector(std::vector{true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(refuses<DTypeError>([&] { x.data<double>(); }, {"float32", "float64"}));
  CHECK(refuses<ValueError>([&] { transpose(x, 0, 1).data<float>(); }, {"contiguous"}));
  CHECK(refuses<ShapeError>([&] { x.item<float>(); }, {"4 elements"}));
  CHECK(refuses<ValueError>([] { Tensor().rank(); }, {"undefined"}));
}

TEST_CASE("assign writes through views, broadcasts, converts and copes with overlap") {
  const Tensor x = arange(6, DType::f32);
  slice(x, 0, 1, 6).assign(slice(x, 0, 0, 5));
  CHECK(same(x, tensor({0, 0, 1, 2, 3, 4})));
  Tensor square = tensor({{1, 2}, {3, 4}});
  square.assign(transpose(square, 0, 1));
  CHECK(same(square, tensor({{1, 3}, {2, 4}})));
  select(square, 1, 0).assign(tensor({9}, DType::i64));
  CHECK(same(square, tensor({{9, 3}, {9, 4}})));
  CHECK(refuses<ValueError>([&] { expand(x, {2, 6}).assign(0); }, {"expanded"}));
  CHECK(refuses<ShapeError>([&] { square.assign(x); }, {"[6]", "[2, 2]"}));
}

TEST_CASE("compound assignment writes in place where nothing is recorded") {
  Tensor weight = tensor({1, 2}).set_requires_grad();
  const Tensor alias = weight;
  sum(weight * weight).backward();
  {
    const NoGrad no_grad;
    weight.grad() *= 0.5;
    weight -= weight.grad() / 2;
  }
  CHECK(same(alias, tensor({0.5, 1})));

  Tensor x = arange(20, DType::f32);
  x += select(x, 0, 1);
  CHECK(same(x, arange(1, 21, 1, DType::f32)));
  slice(x, 0, 0, 20, 10) /= full({}, 0.5, DType::f64);
  CHECK(same(slice(x, 0, 9, 12), tensor({10, 22, 12})));

  Tensor counts = zeros({2}, DType::i64);
  CHECK(refuses<DTypeError>([&] { counts += 0.5; }, {"+=", "int64"}));
  CHECK(refuses<ShapeError>([&] { counts += zeros({3, 2}, DType::i64); }, {"[3, 2]"}));
  CHECK(same(counts, zeros({2}, DType::i64)));
}

TEST_CASE("every kind of write off the tape makes a saved value stale") {
  const std::vector<std::function<void(Tensor&)>> writes = {
      [](Tensor& x) { x.assign(0); }, [](Tensor& x) { x.detach() += 1; },
      [](Tensor& x) { select(x, 0, 1).mutable_data<double>()[0] = 3; },
      [](Tensor& x) {
        x.set_grad(ones_like(x));
        optim::SGD({x}).step();
      }};
  for (const auto& write : writes) {
    Tensor x = variable({2});
    const Tensor y = sum(sin(x));
    const NoGrad off;
    write(x);
    CHECK(refuses<TapeError>([&] { y.backward(); }, {"Sin", "written to"}));
  }
}

TEST_CASE("borrowed memory is shared, and copied when an op saves it") {
  std::array<float, 2> memory = {1, 2};
  const Tensor x = borrow(std::span(memory), {2}).set_requires_grad();
  const Tensor y = sum(x * x);
  memory = {10, 20};
  CHECK(same(x, tensor({10, 20})));
  const Tensor slope = grad(y, {x}, {.create_graph = true})[0];
  CHECK(same(slope, tensor({2, 4})));
  CHECK(same(grad(sum(slope), {x})[0], tensor({2, 2})));
  CHECK(refuses<ValueError>([&] { borrow(std::span<const float>(memory), {2}).assign(0); },
                            {"const"}));
  CHECK(refuses<ShapeError>([&] { borrow(std::span(memory), {3}); }, {"2 values"}));
}

TEST_CASE("a leaf's gradient is its own dense buffer") {
  Tensor a = variable({2, 3});
  const Tensor b = variable({2, 3});
  const Tensor seed = ones({2, 3}, DType::f64);
  (a + b).backward({.seed = seed});
  a.grad() *= 5;
  CHECK(same(b.grad(), seed));
  CHECK(same(seed, ones({2, 3}, DType::f64)));
  a.zero_grad();
  CHECK_FALSE(a.grad().defined());
  sum(a).backward();
  CHECK(a.grad().data<double>().size() == 6);
  a.set_grad(seed);
  sum(a).backward();
  CHECK(same(a.grad(), seed * 2));
  CHECK(refuses<ShapeError>([&] { a.set_grad(zeros({2}, DType::f64)); }));
}

TEST_CASE("only floating leaves can be made to require a gradient") {
  CHECK(refuses<DTypeError>([] { arange(3).set_requires_grad(); }, {"int64"}));
  CHECK(refuses<TapeError>([] { exp(variable({2})).set_requires_grad(false); }, {"detach"}));
}

TEST_CASE("a recorded += takes the result of any op that computes new values") {
  const Tensor v = variable({4}, DType::f32);
  const Tensor m = variable({4, 4}, DType::f32);
  const Tensor x = variable({4, 4, 4}, DType::f32);
  const Tensor ragged = with_lod(x, Lod::from_lengths({{1, 3}}));
  const Tensor rows = with_lod(m, ragged.lod());
  const Tensor ids = tensor({{0, 1}}, DType::i64);
  int position = 0;
  for (Tensor y : {matmul(v, v),
                   matmul(v, m),
                   einsum("ij,jk->ki", {m, m}),
                   einsum("ij->i", {m}),
                   nn::LSTM(4, 4)(x),
                   nn::GRU(4, 4)(rows),
                   nn::LSTM(4, 4).run(x).state.cell,
                   nn::GRU(4, 4).step(m).output,
                   conv1d(x, x),
                   conv1d(m, x),
                   conv2d(x, expand_dims(x, 0)),
                   conv_transpose2d(x, expand_dims(x, 1)),
                   max_pool2d(x, 2),
                   avg_pool1d(x, 2),
                   adaptive_avg_pool2d(x, 3),
                   global_avg_pool2d(x),
                   group_norm(x, 2),
                   layer_norm(x, m),
                   batch_norm(x, {}, {}, {}, {}, {.training = true}),
                   solve(m, v),
                   embedding(m, ids),
                   attention(x, x, x),
                   sequence_attention(ragged, ragged, ragged),
                   sequence_pad(rows),
                   sequence_unpad(x, ones({4}, DType::i64)),
                   sequence_reverse(rows),
                   sequence_concat({rows, rows}),
                   sequence_conv(rows, m, 1, 0),
                   sequence_pool(rows, Pool::max),
                   sequence_pool(rows, Pool::mean),
                   sequence_repeat(slice(m, 0, 0, 2), rows),
                   from_sequences({m, m}),
                   topk(m, 2).values,
                   nn::MultiheadAttention(4, 2)(x),
                   cross_entropy(m, arange(4), {.reduction = Reduction::none})}) {
    INFO("the result at position " << position++);
    CHECK_NOTHROW(y += sum(v));
  }
}
