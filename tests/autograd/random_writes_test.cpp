// The rule of writes, on random programs: the same values with recording on and off, and the
// gradient of those values.
#include "support/devices.h"
#include "support/write_programs.h"

namespace {

struct WriteCase {
  explicit WriteCase(uint32_t its_seed) : seed(its_seed) {}

  Tensor values(const Tensor& a, const Tensor& b) const { return run_write_program(seed, a, b); }
  Tensor loss(const Tensor& a, const Tensor& b) const {
    const Tensor all = values(a, b);
    return sum(all * cos(cast(arange(all.numel()), all.dtype())));
  }
  Tensor gradient(const Tensor& a, const Tensor& b, bool create_graph = false) const {
    const std::vector<Tensor> both = grad(loss(a, b), {a, b}, {.create_graph = create_graph});
    return concat({flatten(both[0]), both[1]});
  }

  /// Of f along (dx, dw), by central differences and off the tape.
  Tensor slope(FunctionRef<Tensor(const Tensor&, const Tensor&)> f) const {
    const auto at = [&](double step) {
      return f((x + step * dx).detach().set_requires_grad(),
               (w + step * dw).detach().set_requires_grad())
          .detach();
    };
    return (at(1e-6) - at(-1e-6)) / 2e-6;
  }
  Tensor direction() const { return concat({flatten(dx), dw}); }

  uint32_t seed;
  Tensor x = variable({4, 5}), w = variable({5});
  Tensor dx = randn({4, 5}, DType::f64), dw = randn({5}, DType::f64);
};

}  // namespace

TEST_CASE("a random program of views and writes has the gradient of its values") {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    INFO("seed " << seed);
    const WriteCase program(seed);
    const Tensor recorded = program.values(program.x, program.w);
    const Tensor analytic = sum(program.gradient(program.x, program.w) * program.direction());
    const NoGrad off;
    REQUIRE(same(recorded, program.values(program.x, program.w)));
    const Tensor numeric =
        program.slope([&](const Tensor& x, const Tensor& w) { return program.loss(x, w); });
    REQUIRE(allclose(analytic, numeric, {.rtol = 1e-6, .atol = 1e-6}));
  }
}

TEST_CASE("a random program of writes has the second derivatives of its values") {
  for (uint32_t seed = 1000; seed < 1300; ++seed) {
    INFO("seed " << seed);
    const WriteCase program(seed);
    const Tensor first = program.gradient(program.x, program.w, true);
    REQUIRE(near(first, program.gradient(program.x, program.w), 1e-12));
    const std::vector<Tensor> second =
        grad(sum(first * program.direction()) + 0 * sum(program.w), {program.x, program.w});
    const Tensor numeric =
        program.slope([&](const Tensor& x, const Tensor& w) { return program.gradient(x, w); });
    REQUIRE(
        allclose(concat({flatten(second[0]), second[1]}), numeric, {.rtol = 1e-5, .atol = 1e-5}));
  }
}

TEST_CASE("a random program of writes means the same under each transform and tool") {
  for (uint32_t seed = 2000; seed < 2120; ++seed) {
    INFO("seed " << seed);
    const WriteCase program(seed);
    const auto& [unused, x, w, dx, dw] = program;
    const auto loss = [&](const Tensor& a, const Tensor& b) { return program.loss(a, b); };
    const auto gradient = [&](const Tensor& a, const Tensor& b) { return program.gradient(a, b); };
    const Tensor expected = gradient(x, w);
    const auto agrees = [&](const Tensor& y) {
      const std::vector<Tensor> both = grad(y, {program.x, program.w});
      return near(concat({flatten(both[0]), both[1]}), expected, 1e-11);
    };

    REQUIRE(agrees(recompute([&](const Inputs& in) { return loss(in[0], in[1]); }, {x, w})));
    const VmapOptions shared_w = {.in_axes = {0, std::nullopt}};
    REQUIRE(agrees(vmap(loss, shared_w)(stack({dx, x}), w)[1]));
    REQUIRE(near(vmap(gradient, shared_w)(stack({dx, x}), w)[1], expected, 1e-11));
    const auto compiled = compile(gradient);
    for (int call = 0; call < 4; ++call) REQUIRE(near(compiled(x, w), expected, 1e-11));
    const DebugMode debug({.on_warning = [](const std::string& /*stretch*/) {}});
    REQUIRE(agrees(loss(x, w)));
  }
}

TEST_CASE("a random program of writes means the same on a device", "[device]") {
  for (uint32_t seed = 3000; seed < 3025; ++seed) {
    INFO("seed " << seed);
    check_against_cpu(
        tested_device(),
        [&] {
          const Tensor x = variable({4, 5}, DType::f32), w = variable({5}, DType::f32);
          const Tensor all = run_write_program(seed, x, w);
          return std::vector{all, grad(sum(all * all), {x})[0]};
        },
        1000);
  }
}
