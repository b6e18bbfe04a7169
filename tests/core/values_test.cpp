// Shapes, LoDs, broadcasting helpers, random numbers and printing.
#include <cmath>
#include <set>
#include <sstream>
#include <thread>

#include "support/testing.h"

using Longs = std::vector<int64_t>;
using AxisList = std::vector<int>;

TEST_CASE("a shape takes any integers, and counts axes from either end") {
  const std::vector<float> values(7);
  const Shape shape{values.size(), 3, int16_t{2}};
  CHECK(shape == Shape(Longs{7, 3, 2}));
  CHECK(shape[-1] == 2);
  CHECK(shape.numel() == 42);
  CHECK(Shape().numel() == 1);
  CHECK(shape.with_axis(-1, 5).without_axis(0) == Shape{3, 2, 5});
  CHECK(fmt::format("{}", shape) == "[7, 3, 2]");
  CHECK(refuses<ShapeError>([&] { shape[3]; }, {"[7, 3, 2]", "axis 3"}));
}

TEST_CASE("impossible sizes are refused with their cause") {
  constexpr int64_t huge = int64_t{1} << 40;
  CHECK(refuses<ShapeError>([] { zeros({2, -3}); }, {"[2, -3]", "negative"}));
  CHECK(refuses<ShapeError>([] { zeros({huge, huge}); }, {"overflows"}));
  CHECK(refuses<ShapeError>([] { zeros({0, huge, huge}); }, {"overflows"}));
  CHECK(refuses<ShapeError>([] { expand(zeros({1}), {huge, huge}); }, {"overflows"}));
  CHECK(refuses<ShapeError>([] { zeros({SIZE_MAX}); }, {"does not fit"}));
  CHECK(refuses<MemoryError>([] { zeros({int64_t{1} << 62}); }, {"cannot allocate"}));
  CHECK(refuses<MemoryError>([] { zeros({huge, 1024}); }, {"cannot allocate", "GiB"}));
  CHECK(refuses<ShapeError>([] { zeros(Longs(33, 1)); }, {"at most 32"}));
  CHECK(refuses<ShapeError>([] { expand_dims(zeros(Longs(32, 1)), 0); }, {"at most 32"}));
}

TEST_CASE("rank 32 and sizes past 32 bits work") {
  Longs sizes(32, 1);
  sizes[3] = sizes[30] = 2;
  const Tensor x = variable(sizes);
  CHECK(near(grad(sum(x * tensor({2, 3})), {x})[0], full(sizes, 5, DType::f64)));
  const Tensor wide = expand(tensor({1, 2}), {int64_t{1} << 33, 2});
  CHECK(wide.numel() == int64_t{1} << 34);
  CHECK(same(select(wide, 0, -1), tensor({1, 2})));
}

TEST_CASE("a LoD converts between offsets and lengths, with empty sequences") {
  const Lod lod = Lod::from_lengths({{2, 0, 1}, {1, 0, 3}});
  CHECK(lod.offsets() == Lod::Levels{{0, 2, 2, 3}, {0, 1, 1, 4}});
  CHECK(Lod::from_offsets(lod.offsets()) == lod);
  CHECK(lod.lengths() == Lod::Levels{{2, 0, 1}, {1, 0, 3}});
  CHECK(lod.rows() == 4);
  CHECK(Lod::from_offsets({{0}}).sequences() == 0);
  CHECK(Lod().offsets().empty());
}

TEST_CASE("a malformed LoD is refused") {
  CHECK(refuses<LodError>([] { Lod::from_offsets({{1, 4}}); }, {"start at 0"}));
  CHECK(refuses<LodError>([] { Lod::from_offsets({{0, 2, 1}}); }, {"decreases from 2 to 1"}));
  CHECK(refuses<LodError>([] { Lod::from_offsets({{0, 3}, {0, 1, 4}}); },
                          {"ends at 3", "2 sequences"}));
  CHECK(refuses<LodError>([] { Lod::from_lengths({{2, -1}}); }, {"negative"}));
  CHECK(refuses<LodError>([] { Lod::from_lengths({{INT64_MAX, 1}}); }, {"64 bits"}));
  CHECK(refuses<LodError>([] { with_lod(zeros({4}), Lod::from_lengths({{2, 3}})); },
                          {"5 rows", "[4]"}));
}

TEST_CASE("a BroadcastPlan merges the axes that broadcast alike") {
  const BroadcastPlan plan({6, 4, 1, 5, 1, 1}, {1, 1, 3, 2});
  CHECK(plan.output_shape == Longs{6, 4, 1, 5, 3, 2});
  CHECK(plan.result_shape == Longs{120, 6});
  CHECK(plan.x_reshape == Longs{120, 1});
  CHECK(plan.x_bcast == Longs{1, 6});
  CHECK(plan.y_reshape == Longs{1, 6});
  CHECK(plan.y_bcast == Longs{120, 1});
  CHECK(plan.grad_x_reduce_axes == AxisList{2, 4, 5});
  CHECK(plan.grad_y_reduce_axes == AxisList{0, 1, 2, 3});
  CHECK(BroadcastPlan({}, {}).result_shape == Longs{1});
  CHECK(BroadcastPlan({3, 0}, {1, 0}).result_shape == Longs{3, 0});
}

TEST_CASE("the backward helpers name the axes that each side lacks or is stretched on") {
  const auto [a, b] = broadcast_backward_axes({4, 1, 1, 3}, {1, 2, 1});
  CHECK(a == AxisList{2});
  CHECK(b == AxisList{0, 3});
  CHECK(broadcast_backward_dims({4, 1, 3}, {3}).b == Shape{1, 1, 3});
  const auto [pre, n, post] = axis_broadcast_sizes({6, 7, 8, 9}, {1, 8, 1}, 1);
  CHECK(Longs{pre, n, post} == Longs{42, 8, 9});
  CHECK(refuses<ShapeError>([] { axis_broadcast_sizes({6, 7, 8}, {6, 1, 8}, 0); },
                            {"axis 1 has size 7"}));
}

TEST_CASE("the generator gives Philox's known answer for a zero key and counter") {
  CHECK(detail::random_block({}) ==
        std::array<uint32_t, 4>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
}

TEST_CASE("random tensors have their distributions") {
  const Tensor uniform = rand({100000});
  CHECK(min(uniform).item<double>() >= 0);
  CHECK(max(uniform).item<double>() < 1);
  CHECK(std::abs(mean(uniform).item<double>() - 0.5) < 0.005);
  const Tensor normal = randn({100001}, DType::f64);
  CHECK(std::abs(mean(normal).item<double>()) < 0.02);
  CHECK(std::abs(mean(pow(normal, 4)).item<double>() - 3) < 0.15);
  const auto dice = randint(-2, 3, {1000}).to_vector<int>();
  CHECK(std::set(dice.begin(), dice.end()) == std::set{-2, -1, 0, 1, 2});
  std::set<Longs> orders;
  for (int i = 0; i < 300; ++i) orders.insert(randperm(4).to_vector<int64_t>());
  CHECK(orders.size() == 24);
}

TEST_CASE("UseGenerator redirects one thread, and leaves the global stream alone") {
  const RandomState before = current_generator().state();
  Generator own(5);
  const UseGenerator guard(own);
  const Tensor first = rand({3});
  RandomState seen_by_other;
  std::thread([&] { seen_by_other = current_generator().state(); }).join();
  CHECK(seen_by_other == before);
  CHECK_FALSE(allclose(rand({3}), first));
  manual_seed(5);
  CHECK(same(rand({3}), first));
}

TEST_CASE("tensors print as NumPy's do") {
  CHECK(to_string(tensor({{1, -2.5}, {30, 0.125}})) ==
        "tensor([[ 1.000, -2.500],\n        [30.000,  0.125]])");
  CHECK(to_string(tensor(3)) == "tensor(3.)");
  CHECK(to_string(tensor({1e-7, 2})) == "tensor([1.e-07, 2.e+00])");
  CHECK(to_string(tensor({NAN, -INFINITY, 1})) == "tensor([ nan, -inf,   1.])");
  CHECK(to_string(tensor({1, 0}) > 0) == "tensor([ true, false], dtype=bool)");
  CHECK(to_string(zeros({2, 0})) == "tensor([], shape=[2, 0])");
  CHECK(to_string(arange(2000)) ==
        "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=int64)");
  CHECK(to_string(Tensor()) == "tensor(undefined)");

  const Tensor x =
      with_lod(tensor({1, 2}), Lod::from_lengths({{2}})).set_requires_grad().set_name("a\nb");
  CHECK(fmt::format("{}", x) ==
        R"(tensor([1., 2.], lod=[[0, 2]], name="a\nb", requires_grad=true))");
  std::ostringstream stream;
  stream << sum(x);
  CHECK(stream.str() == "tensor(3., op=Sum)");
}
