// The five systems of broadcasting, and the rules that all ops share.
#include <cmath>

#include "support/testing.h"

namespace {

// The gradient of x where y's is 1, 2, 3, ...
Tensor counted_gradient(const Tensor& y, const Tensor& x) {
  return grad(y, {x}, {.seed = reshape(arange(1, y.numel() + 1), y.shape())})[0];
}

}  // namespace

TEST_CASE("expand is a view that broadcasts both ways, and its backward sums the stretched axes") {
  Tensor x = tensor({{1}, {2}}).set_requires_grad();
  const Tensor y = expand(x, {2, 1, 3});
  CHECK(y.strides() == std::vector<int64_t>{0, 1, 0});
  CHECK(same(counted_gradient(y, x), tensor({{30}, {48}})));
  CHECK(expand(x, {-1, 4}).shape() == Shape{2, 4});
  CHECK(expand(zeros({3}), {2, 3}).shape() == Shape{2, 3});
  CHECK(refuses<ShapeError>([&] { expand(x, {-1, 2, 1}); }, {"-1"}));
  CHECK(refuses<ShapeError>([&] { broadcast_to(x, {1, 3}); }, {"[2, 1]", "[1, 3]"}));
}

TEST_CASE("expand tiles only when it is told to, and only to whole multiples") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor y = expand(x, {2, 4}, ExpandMode::tile);
  CHECK(same(y, tensor({{1, 2, 1, 2}, {1, 2, 1, 2}})));
  CHECK(same(counted_gradient(y, x), tensor({16, 20})));
  CHECK(same(tile(x, {2, 2}), y));
  CHECK(refuses<ShapeError>([&] { expand(x, {4}); }, {"ExpandMode::tile"}));
  CHECK(refuses<ShapeError>([&] { expand(x, {5}, ExpandMode::tile); }, {"size 2", "5"}));
}

TEST_CASE("expand_dims is a view for every dtype, and its refusal gives the true range") {
  for (const DType dtype :
       {DType::f32, DType::f64, DType::i32, DType::i64, DType::u8, DType::boolean}) {
    const Tensor x = zeros({2, 3}, dtype);
    expand_dims(x, tensor({-2}, DType::i32)).assign(1);
    CHECK(same(x, ones({2, 3}, dtype)));
  }
  CHECK(expand_dims(zeros({}), -1).shape() == Shape{1});
  CHECK(expand_dims(zeros({2, 0}), {0, -1}).shape() == Shape{1, 2, 0, 1});
  CHECK(refuses<ShapeError>([] { expand_dims(zeros({2, 3}), -4); },
                            {"expand_dims", "axis -4", "-3 .. 2"}));
  CHECK(refuses<ShapeError>([] { expand_dims(zeros({2}), tensor({int64_t{1} << 32}, DType::i64)); },
                            {"4294967296"}));
}

TEST_CASE("sequence_expand repeats each row by its sequence's length, and sums the runs back") {
  const Tensor x = tensor({{1}, {2}, {3}}).set_requires_grad();
  const Lod lod = Lod::from_lengths({{1, 2}, {2, 0, 3}});
  const Tensor y = sequence_expand(x, with_lod(zeros({5}), lod));
  CHECK(same(y, tensor({{1}, {1}, {3}, {3}, {3}})));
  CHECK(y.lod() == lod);
  CHECK(same(counted_gradient(y, x), tensor({{3}, {0}, {12}})));
  CHECK(refuses<LodError>([&] { sequence_expand(x, zeros({5})); }, {"no LoD"}));
  CHECK(refuses<ShapeError>([&] { sequence_expand(zeros({2}), lod); }, {"[2]", "3 sequences"}));
}

TEST_CASE("sequence_repeat repeats whole sequences by a chosen level") {
  const Tensor x = with_lod(tensor({1, 2, 3}), Lod::from_lengths({{2, 1}})).set_requires_grad();
  const Tensor y = with_lod(zeros({4}), Lod::from_lengths({{2, 1}, {1, 0, 3}}));
  const Tensor repeated = sequence_repeat(x, y, 0);
  CHECK(same(repeated, tensor({1, 2, 1, 2, 3})));
  CHECK(repeated.lod() == Lod::from_lengths({{2, 2, 1}}));
  CHECK(same(counted_gradient(repeated, x), tensor({4, 6, 5})));
  const Tensor rows = sequence_repeat(tensor({7, 8, 9}), y);
  CHECK(same(rows, tensor({7, 9, 9, 9})));
  CHECK(rows.lod().empty());
}

TEST_CASE("shapes that do not broadcast get a message with the cure") {
  const Tensor a = ones({5, 3, 2});
  const Tensor b = tensor({1, 2, 3});
  CHECK(refuses<ShapeError>(
      [&] { a* b; }, {"mul: shapes [5, 3, 2] and [3] do not broadcast: axis -1 has sizes 2 and 3.\n"
                      "To line [3] up with axis 1, use align_axis(b, a, 1)."}));
  CHECK(same(select(a * align_axis(b, a, 1), 0, 4), tensor({{1, 1}, {2, 2}, {3, 3}})));
}

TEST_CASE("a broadcast product's gradients need no temporary of the output's size") {
  const Tensor a = variable({600, 1}, DType::f32);
  const Tensor b = variable({1, 600}, DType::f32);
  const Tensor seed = randn({600, 600});
  for (const Tensor& y : {a * b, a + b, a - b}) {
    reset_peak_memory();
    const int64_t before = memory_use().in_use;
    grad(y, {a, b}, {.seed = seed});
    CHECK(memory_use().peak - before < seed.numel() / 2);
  }
}

TEST_CASE("dtypes promote as in PyTorch, but float64 always wins") {
  using enum DType;
  const auto list = [](DType dtype) { return ones({2}, dtype); };
  CHECK((list(u8) + list(i32)).dtype() == i32);
  CHECK((list(i64) * list(f32)).dtype() == f32);
  CHECK((list(i32) + ones({}, i64)).dtype() == i32);
  CHECK((list(f32) + ones({}, f64)).dtype() == f64);
  CHECK(matmul(list(f32), list(f64)).dtype() == f64);
  CHECK((list(f32) * 0.1).dtype() == f32);
  CHECK((list(u8) + 1).dtype() == u8);
  CHECK((list(boolean) + 1).dtype() == i64);
  CHECK((list(i64) * 0.5).dtype() == f32);
  CHECK(same(tensor({1, 3}, i64) / 2, tensor({0.5, 1.5})));
  CHECK(same(sum(list(boolean)), tensor(2, i64)));
  CHECK(same(clamp(tensor({0, 200}, u8), -5, 300), tensor({0, 200}, u8)));
  CHECK(all(tensor({0, 255}, u8) < 256).item<bool>());
  CHECK((zeros({}, i64) + (INT64_MAX - 1)).item<int64_t>() == INT64_MAX - 1);
  CHECK(same(list(f64) * 0.1, full({2}, 0.1, f64)));
  CHECK(refuses<DTypeError>([&] { mean(list(i64)); }, {"mean", "int64"}));

  const Tensor single = ones({2}).set_requires_grad();
  CHECK(same(grad(sum(single * full({2}, 3, f64)), {single})[0], full({2}, 3)));
}

TEST_CASE("a result has its operand's LoD exactly when its rows are unchanged") {
  const Lod lod = Lod::from_lengths({{1, 0, 2}});
  const Tensor x = with_lod(randn({3, 4}), lod).set_requires_grad();
  for (const Tensor& y :
       {x * 2, randn({4}) + x, x > 0, relu(x), sum(x, 1), argmax(x, 1), softmax(x, 1),
        reshape(x, {3, 2, 2}), slice(x, 1, 0, 2), concat({x, x}, 1), stack({x, x}, 1),
        split(x, 2, 1)[1], linear(x, ones({2, 4})), matmul(x, ones({4})), cast(x, DType::f64),
        zeros_like(x), grad(sum(x), {x})[0]}) {
    CHECK(y.lod() == lod);
  }
  for (const Tensor& y : {sum(x, 0, true), softmax(x, 0), transpose(x, 0, 1), slice(x, 0, 0, 2),
                          flatten(x), expand_dims(x, 0), concat({x, x}, 0), flip(x, 0),
                          x + ones({2, 3, 4}), matmul(ones({3, 3}), x)}) {
    CHECK(y.lod().empty());
  }
  const Tensor other = with_lod(randn({3, 4}), Lod::from_lengths({{3}}));
  CHECK(refuses<LodError>([&] { x + other; }, {"add", "[[0, 1, 1, 3]]", "[[0, 3]]"}));
  CHECK(refuses<LodError>([&] { concat({x, other}, 1); }));
  CHECK(refuses<LodError>([&] { einsum("ij,ij->", {x, other}); }));
  CHECK(refuses<LodError>([&] { matmul(sum(x, 1), sum(other, 1)); }));
  CHECK(refuses<LodError>([&] { other.detach().assign(x); }));
}

TEST_CASE("ties share a gradient, and kinks have the stated ones") {
  const Tensor x = tensor({2, 2, 0}).set_requires_grad();
  const auto slope = [&](const Tensor& y) { return grad(sum(y), {x})[0]; };
  CHECK(same(slope(max(x)), tensor({0.5, 0.5, 0})));
  CHECK(same(slope(maximum(x, 2)), tensor({0.5, 0.5, 0})));
  CHECK(same(slope(relu(x) + abs(x)), tensor({2, 2, 0})));
  CHECK(same(slope(norm(x * 0)), zeros({3})));
  CHECK(same(slope(prod(x)), tensor({0, 0, 4})));
  CHECK(same(slope(pow(x, zeros({3}))), zeros({3})));
  CHECK(gradcheck([](const Inputs& in) { return prod(in[0], 1); },
                  {tensor({{0, 2, 3}, {0, 0, 3}}).set_requires_grad()}, {.order = 2})
            .at_kink == false);
}

TEST_CASE("where selects and never multiplies, and a masked softmax row is zero") {
  const Tensor x = tensor({INFINITY, NAN, 2}).set_requires_grad();
  const Tensor y = where(isfinite(x), x, 0);
  CHECK(same(y, tensor({0, 0, 2})));
  CHECK(same(grad(y, {x}, {.seed = tensor({NAN, INFINITY, 1})})[0], tensor({0, 0, 1})));

  const Tensor scores = tensor({{-INFINITY, -INFINITY}, {1000, 1000}}).set_requires_grad();
  const Tensor weights = softmax(scores, 1);
  CHECK(same(weights, tensor({{0, 0}, {0.5, 0.5}})));
  CHECK(same(counted_gradient(weights, scores), tensor({{0, 0}, {-0.25, 0.25}})));
  CHECK(near(logsumexp(scores, 1), tensor({-INFINITY, 1000 + std::log(2)})));
}

TEST_CASE("factories make what they are asked for") {
  CHECK(tensor({{0}, {1}}).shape() == Shape{2, 1});
  CHECK(tensor({}).shape() == Shape{0});
  CHECK(same(arange(5, 0, -2), tensor({5, 3, 1}, DType::i64)));
  CHECK(same(arange(0, 1, 0.25), tensor({0, 0.25, 0.5, 0.75})));
  CHECK(same(linspace(1, 2, 3), tensor({1, 1.5, 2})));
  CHECK(same(eye(2, 3), tensor({{1, 0, 0}, {0, 1, 0}})));
  CHECK(from_vector(std::vector<double>{1, 2}, {2, 1}).dtype() == DType::f64);
  CHECK(same(cast(tensor({-1.7, NAN, 2.9}), DType::i32), tensor({-1, 0, 2}, DType::i32)));
  CHECK(refuses<ShapeError>([] { tensor({{1, 2}, {3}}); }, {"[2]", "[1]"}));
  CHECK(refuses<ValueError>([] { arange(0, 5, 0); }, {"arange"}));
}

TEST_CASE("views, joins and reductions pick the right elements") {
  const Tensor x = reshape(arange(6, DType::f32), {2, 3});
  CHECK(same(reshape(transpose(x, 0, 1), {-1}), tensor({0, 3, 1, 4, 2, 5})));
  CHECK(same(reshape(slice(reshape(arange(8), {2, 4}), 1, 0, 4, 2), {4}), arange(0, 8, 2)));
  CHECK(same(slice(x, 1, -2, 99), tensor({{1, 2}, {4, 5}})));
  CHECK(same(flip(x, -1), tensor({{2, 1, 0}, {5, 4, 3}})));
  CHECK(same(pad(x, 1, 1, -2, 9), tensor({{9, 0}, {9, 3}})));
  CHECK(same(stack(unbind(x, 1), 1), x));
  CHECK(same(split(x, {1, 2}, 1)[1], slice(x, 1, 1, 3)));
  CHECK(same(sum(x, {}), x));
  CHECK(same(var(x, 1), tensor({1, 1})));
  CHECK(same(argmin(tensor({3, 1, 1})), tensor(1, DType::i64)));
  CHECK(same(any(x > 4, 1), tensor({false, true}, DType::boolean)));
  CHECK(refuses<ShapeError>([&] { squeeze(x, 1); }, {"squeeze", "size 3"}));
  CHECK(refuses<ShapeError>([&] { reshape(x, {4, -1}); }, {"[2, 3]", "[4, -1]"}));
  CHECK(refuses<ShapeError>([&] { sum(x, {1, -1}); }, {"twice"}));
  CHECK(refuses<ShapeError>([&] { max(zeros({2, 0}), 1); }, {"empty"}));
  CHECK(refuses<ShapeError>([&] { split(x, {1, 1}, 1); }, {"[1, 1]"}));
}
