// The vector kernels, held against naive loops and the C library.
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace {

// The element of a tensor of `shape` that stands at `index` of the broadcast `result`.
int64_t source_index(int64_t index, const Shape& result, const Shape& shape) {
  int64_t source = 0;
  int64_t stride = 1;
  const int64_t* full = result.end();
  for (const int64_t* size = shape.end(); size != shape.begin(); stride *= *size) {
    --full;
    if (*--size != 1) source += index % *full * stride;
    index /= *full;
  }
  return source;
}

// Random values with the axes in a random memory order, and sometimes gaps between the elements.
Tensor scrambled(const Shape& shape, DType dtype, std::mt19937& random) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < shape.rank(); ++axis) inverse[order[axis]] = axis;
  const Tensor stored = relaid(permute(randn(shape, dtype), order),
                               random() % 4 == 0 ? Layout::strided : Layout::dense);
  return permute(stored, inverse).set_requires_grad();
}

void check_against_naive_loop(const Shape& left, const Shape& right, std::mt19937& random) {
  const DType dtype = random() % 2 == 0 ? DType::f32 : DType::f64;
  INFO(left << " with " << right << " in " << dtype);
  const Shape result = broadcast_shapes(left, right);
  const Tensor a = scrambled(left, dtype, random);
  const Tensor b = scrambled(right, dtype, random);
  const Tensor seed = scrambled(result, dtype, random).detach();

  const auto [as, bs, gs] =
      std::array{a.to_vector<double>(), b.to_vector<double>(), seed.to_vector<double>()};
  std::vector<double> y(gs.size());
  std::vector<double> da(as.size());
  std::vector<double> db(bs.size());
  std::vector<double> peaks(as.size(), -HUGE_VAL);
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t ai = source_index(i, result, left);
    const int64_t bi = source_index(i, result, right);
    y[i] = as[ai] * bs[bi] - bs[bi];
    da[ai] += gs[i] * bs[bi];
    db[bi] += gs[i] * (as[ai] - 1);
    peaks[ai] = std::max(peaks[ai], gs[i]);
  }

  const double tolerance = dtype == DType::f32 ? 5e-5 : 1e-11;
  on_every_instruction_set([&] {
    const Tensor actual = a * b - b;
    const std::vector<Tensor> grads = grad(actual, {a, b}, {.seed = seed});
    CHECK(near(actual, cast(from_vector(y, result), dtype), tolerance));
    CHECK(near(grads[0], cast(from_vector(da, left), dtype), tolerance));
    CHECK(near(grads[1], cast(from_vector(db, right), dtype), tolerance));
    if (y.empty()) return;
    CHECK(same(reshape(max(seed, broadcast_backward_axes(left, result).a), left),
               cast(from_vector(peaks, left), dtype)));
  });
}

// Two shapes that broadcast to at most `most` elements.
std::pair<Shape, Shape> draw_shape_pair(int64_t most, int rank, const std::vector<int64_t>& sizes,
                                        std::mt19937& random) {
  std::array<Shape, 2> pair;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = std::min(sizes[random() % sizes.size()], most);
    most /= std::max<int64_t>(size, 1);
    const auto ones = random() % 3;
    for (size_t side = 0; side < 2; ++side) {
      if (ones == side && pair[side].empty() && random() % 2 == 0) continue;
      pair[side].push_back(ones == side ? 1 : size);
    }
  }
  return {pair[0], pair[1]};
}

template <class T>
void check_against_libm(Tensor (*op)(const Tensor&), double (*reference)(double), double ulps,
                        double floor = 0) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> points = {0,
                           Limits::infinity(),
                           Limits::quiet_NaN(),
                           Limits::max(),
                           Limits::min(),
                           Limits::denorm_min(),
                           88.5,
                           103,
                           709.5,
                           1};
  for (int i = -300; i < 300; ++i) points.push_back(static_cast<T>(std::pow(1.07, i)));
  for (int i = 1; i < 400; ++i) points.push_back(static_cast<T>(i) / 37);
  for (size_t i = points.size(); i-- > 0;) points.push_back(-points[i]);

  const std::vector<T> actual = op(from_vector(points)).template to_vector<T>();
  for (size_t i = 0; i < points.size(); ++i) {
    const auto expected = static_cast<T>(reference(points[i]));
    const double slack =
        ulps * Limits::epsilon() * std::max<double>(std::abs(expected), floor) + Limits::min();
    if (actual[i] == expected ||
        (std::isfinite(expected) && std::abs(actual[i] - expected) <= slack))
      continue;
    if (std::isnan(actual[i]) && std::isnan(expected)) continue;
    FAIL_CHECK(fmt::format("at {} it gives {}, not {}", points[i], actual[i], expected));
    return;
  }
  SUCCEED();
}

}  // namespace

TEST_CASE("broadcasting matches a naive loop on random shapes up to rank 8") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int64_t> sizes = {1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 33};
    if (trial % 20 == 0) sizes.push_back(0);
    const auto [left, right] = draw_shape_pair(1500, trial % 9, sizes, random);
    check_against_naive_loop(left, right, random);
  }
}

TEST_CASE("broadcasting matches a naive loop on sizes that use threads") {
  std::mt19937 random(2);
  for (const auto& [left, right] :
       std::vector<std::pair<Shape, Shape>>{{{40011, 3}, {3}},
                                            {{40011, 3}, {40011, 1}},
                                            {{401, 1}, {1, 299}},
                                            {{100, 1100}, {1100}},
                                            {{2, 50000}, {2, 1}},
                                            {{100001}, {}},
                                            {{12, 20, 21, 21}, {20, 1, 1}},
                                            {{7, 1, 33, 1, 8}, {7, 1, 9, 8}},
                                            {{900, 7, 16}, {7, 1}}}) {
    check_against_naive_loop(left, right, random);
  }
}

TEST_CASE("the elementary functions match the C library over all their range") {
  const auto check = [](const char* name, Tensor (*op)(const Tensor&), double (*reference)(double),
                        double floor = 0) {
    INFO(name);
    check_against_libm<float>(op, reference, 6, floor);
    check_against_libm<double>(op, reference, 6, floor);
  };
  on_every_instruction_set([&] {
    check("exp", spool::exp, std::exp);
    check("expm1", spool::expm1, std::expm1);
    check("log", spool::log, std::log);
    check("log1p", spool::log1p, std::log1p);
    check("sqrt", spool::sqrt, std::sqrt);
    check("sin", spool::sin, std::sin, 1);
    check("cos", spool::cos, std::cos, 1);
    check("tanh", spool::tanh, std::tanh);
    check("erf", spool::erf, std::erf);
    check("floor", spool::floor, std::floor);
    check("ceil", spool::ceil, std::ceil);
    check("round", spool::round, std::rint);
    check("sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
    check("softplus", softplus,
          [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); });
  });
}

TEST_CASE("NaN passes through max, min, relu and clamp at every position") {
  on_every_instruction_set([] {
    for (const int64_t length : {1, 7, 16, 70}) {
      for (int64_t position = 0; position < length; ++position) {
        const Tensor here = equal(arange(length), position);
        const Tensor x = where(here, NAN, randn({length}));
        const Tensor rows = stack({x, x, x}, 1);
        for (const Tensor& y : {max(x), min(x), max(rows, 0), min(rows, 0)})
          CHECK(all(isnan(y)).item<bool>());
        for (const Tensor& y : {relu(x), clamp(x, -1, 1), maximum(x, 0), maximum(0, x),
                                minimum(x, 0), minimum(0, x), max(rows, 1)}) {
          CHECK(same(isnan(y), here));
        }
        CHECK(argmax(x, 0).item<int64_t>() == position);
      }
    }
  });
}

TEST_CASE("long float32 sums stay accurate, and so do gradients' sums") {
  constexpr int64_t rows = int64_t{1} << 25;
  CHECK(same(mean(ones({rows, 1}), 0), ones({1})));
  CHECK(same(mean(expand(ones({3}), {rows / 8, 3}), 0), ones({3})));

  constexpr int64_t count = int64_t{1} << 18;
  const auto total = [&](const Shape& shape) { return full(shape, 0.1F * count); };
  CHECK(near(sum(full({count, 16}, 0.1), 0), total({16})));
  const Tensor b = zeros({1, 3}).set_requires_grad();
  const Tensor tenths = full({count, 3}, 0.1);
  for (const Tensor& y :
       {b + tenths, b * ones({count, 1}), sequence_expand(b, Lod::from_lengths({{count}})),
        index_select(b, 0, zeros({count}, DType::i64))}) {
    CHECK(near(grad(y, {b}, {.seed = tenths})[0], total({1, 3})));
  }
}

TEST_CASE("products of transposed, sliced and broadcast operands match the sum of products") {
  std::mt19937 random(3);
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{{{5, 7}, {7, 3}},
                                                                        {{1, 7}, {7, 1}},
                                                                        {{5, 1}, {1, 3}},
                                                                        {{2, 1, 5, 4}, {3, 4, 2}},
                                                                        {{3, 2, 4}, {4, 6}},
                                                                        {{130, 140}, {140, 270}}}) {
    for (int trial = 0; trial < (left.numel() < 100 ? 12 : 2); ++trial) {
      const Tensor a = scrambled(left, DType::f64, random).detach();
      const Tensor b = scrambled(right, DType::f64, random).detach();
      CHECK(near(matmul(a, b), sum(expand_dims(a, -1) * expand_dims(b, -3), -2), 1e-12));
    }
  }
  CHECK(same(matmul(tensor({{1, 2}}, DType::i32), tensor({3, 4}, DType::i32)),
             tensor({11}, DType::i32)));
}

TEST_CASE("a transposed operand of a product is not copied") {
  const Tensor large = randn({512, 512});
  const Tensor column = randn({512, 2});
  const int threads = num_threads();
  set_num_threads(1);  // each thread packs panels of its own
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  matmul(expand(transpose(large, 0, 1), {3, 512, 512}), expand(column, {3, 512, 2}));
  set_num_threads(threads);
  CHECK(memory_use().peak - before < 100'000);
}

TEST_CASE("results keep their inputs' memory order") {
  const Tensor channels_last = permute(randn({2, 4, 5, 3}), {0, 3, 1, 2});
  CHECK(relu(channels_last).strides() == channels_last.strides());
  CHECK((randn({3, 1, 1}) * channels_last).strides() == channels_last.strides());
  CHECK(clone(channels_last).strides() == channels_last.strides());
  CHECK(squeeze(expand_dims(channels_last, 2), 2).strides() == channels_last.strides());
  CHECK(contiguous(channels_last).is_contiguous());
}

TEST_CASE("the processor has an instruction set, which the description names") {
  REQUIRE_FALSE(instruction_sets().empty());
  CHECK(describe_backend().starts_with(instruction_sets().front()));
}
