#include <numbers>

#include "support/devices.h"

TEST_CASE("triangular solves read one triangle, and agree with solve", "[device]") {
  for (const int64_t n : {1, 2, 13}) {
    const Tensor a = randn({2, n, n}) + 6 * eye(n), b = randn({n, 3});
    check_in_every_way([](const Inputs& in) { return solve_triangular(in[0], in[1]); },
                       {tril(a) + triu(full({n, n}, 1e38) * 10, 1), b}, solve(tril(a), b));
    CHECK(near(solve_triangular(a, b, {.upper = true}), solve(triu(a), b)));
    const Tensor both = matmul(a, transpose(a, 1, 2));
    CHECK(near(cholesky_solve(b, cholesky(both)), solve(both, b), 1e-4));
    check_in_every_way([](const Inputs& in) { return try_cholesky(in[0]).lower; }, {both},
                       cholesky(both));
  }
  CHECK(cholesky_solve(eye(3), broadcast_to(eye(3), {3, 3, 3})).shape() == Shape{3, 3, 3});
  CHECK(refuses<ValueError>([] { solve_triangular(zeros({2, 2}), ones({2})); }, {"singular"}));
  CHECK(refuses<ShapeError>([] { cholesky_solve(ones({3}), eye(2)); }, {"cholesky_solve"}));
}

TEST_CASE("try_cholesky spoils a bad matrix alone, and gives it no gradient") {
  const Tensor shift = zeros({}).set_requires_grad();
  const Tensor all =
      tensor({{{4, 0}, {0, 4}}, {{1, 2}, {2, 1}}, {{1, 1}, {1, 1}}}) + shift * eye(2);
  const auto [lower, ok] = try_cholesky(all);
  CHECK(same(ok, tensor({1, 0, 0}) > 0));
  CHECK(sum(isnan(lower)).item<int>() == 8);
  CHECK(near(grad(sum(where(ok, trace(lower), 0)), {shift})[0], tensor(0.5)));
  CHECK(same(vmap([](const Tensor& a) { return try_cholesky(a).ok; })(all.detach()), ok));
}

TEST_CASE("matrix_exp turns, decays and mixes, at any size", "[device]") {
  const Tensor angle = tensor({1e-3, 1, 300}, DType::f64);
  const Tensor turns = reshape(angle, {3, 1, 1}) * tensor({{0, -1}, {1, 0}});
  const Tensor expected =
      reshape(stack({cos(angle), -sin(angle), sin(angle), cos(angle)}, 1), {3, 2, 2});
  CHECK(near(matrix_exp(turns), expected, 1e-12));
  CHECK(near(vmap([](const Tensor& a) { return matrix_exp(a); })(turns), expected, 1e-12));
  check_in_every_way([](const Inputs& in) { return matrix_exp(in[0]); },
                     {tensor({{-2, 2}, {1, -1}}) * 9}, tensor({{1, 2}, {1, 2}}) / 3);
  CHECK(near(log(matrix_exp(full({1, 1}, -50))), full({1, 1}, -50)));
  CHECK(refuses<ValueError>([] { matrix_exp(full({1, 1}, 1e20)); }, {"2^40"}));
}

TEST_CASE("odeint follows a solution and its gradient, and reports one that blows up") {
  const Tensor rate = full({}, 3, DType::f64).set_requires_grad();
  const auto swing = [&](double, const Tensor& y) { return stack({y[1], -square(rate) * y[0]}); };
  for (const std::vector<double>& times : {std::vector<double>{0, 0.1, 0.1, 5}, {0, -2}}) {
    const Tensor y =
        odeint(swing, tensor({1, 0}, DType::f64), times, {.rtol = 1e-9})[{ellipsis, 0}];
    const Tensor exact = cos(rate * from_vector(times));
    CHECK(near(y, exact, 1e-6));
    CHECK(near(grad(sum(y), {rate})[0], grad(sum(exact), {rate})[0], 1e-6));
  }
  CHECK(
      near(odeint([](double t, const Tensor& y) { return full_like(y, 2 * t); }, zeros({}), {0, 3}),
           tensor({0, 9})));
  const Tensor reused = zeros({2});
  const auto in_place = [&](double, const Tensor& y) -> const Tensor& {
    return reused[0] = y[1], reused[1] = -y[0], reused;
  };
  CHECK(near(odeint(in_place, tensor({1, 0}), {2e9, 2e9 + 1})[{1, 0}], cos(ones({})), 1e-4));
  const auto growing = [](double, const Tensor& y) { return y * y; };
  CHECK(refuses<ValueError>([&] { odeint(growing, ones({}), {0, 2}); }, {"blows up", "t = 1"}));
  CHECK(refuses<ValueError>([&] { odeint(growing, ones({}), {0, 0.9}, {.max_steps = 2}); },
                            {"max_steps"}));
  CHECK(refuses<ValueError>([&] { odeint(growing, ones({}), {0, 2, 1}); }, {"rise or fall"}));
}

TEST_CASE("volumes are convolved and pooled box by box", "[device]") {
  const Tensor x = randn({2, 4, 5, 6, 7});
  nn::Conv3d layer(4, 6, {2, 3, 1},
                   {.stride = {2, 1, 3}, .padding = {1, 0, 0}, .dilation = {2, 1, 1}, .groups = 2});
  const Tensor y = layer(x);
  CHECK(y.shape() == Shape{2, 6, 3, 4, 3});
  CHECK(near(y[{1, 4, 1, 2, 1}],
             sum(x[{1, Slice{2}, Slice{1, 4, 2}, Slice{2, 5}, Slice{3, 4}}] * layer.weight[4]) +
                 layer.bias[4]));
  check_in_every_way([](const Inputs& in) { return max_pool3d(in[0], {5, 6, 7}); }, {x},
                     max(x, {2, 3, 4}, true));
  const Tensor corner = x[{0, Slice{}, Slice{4}, Slice{4}, Slice{6}}];
  CHECK(near(nn::AvgPool3d(2, {.ceil_mode = true})(x[0])[{ellipsis, -1, -1, -1}],
             mean(corner, {1, 2, 3})));
  CHECK(refuses<ShapeError>([&] { max_pool3d(x, 6); }, {"max_pool3d", "axis -3"}));
  CHECK(refuses<ShapeError>([&] { conv3d(x, layer.weight); }, {"conv3d", "channels"}));
}

TEST_CASE("short forms mean what their long forms do") {
  const Tensor x = randn({3, 4}), high = rand({4});
  CHECK(same(clamp(x, 0, high), minimum(relu(x), high)));
  CHECK(same(logsumexp(x), logsumexp(x, {0, 1})));
  CHECK(same(transpose(x), transpose(x, 0, 1)));
  CHECK(near(diff(cumsum(x, 1)), x[{ellipsis, Slice{1}}]));
  CHECK(near(trace(outer(high, x[0])), dot(high, x[0])));
  CHECK(same(max(randint(1, integers({2, 5}), {200, 2}), 0), integers({1, 4})));
  CHECK(refuses<ValueError>([] { randint(1, integers({1}), {3}); }, {"randint"}));
}
