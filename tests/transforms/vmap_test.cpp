#include "support/devices.h"

namespace {

Tensor looped(const std::function<Tensor(int64_t)>& f, int64_t count) {
  Inputs parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(with_lod(f(i), {}));
  return stack(parts);
}

bool all_near(const std::vector<Tensor>& found, const std::vector<Tensor>& expected) {
  return std::ranges::equal(
      found, expected, [](const Tensor& a, const Tensor& b) { return near(a + 1, b + 1, 1e-10); });
}

Tensor cubes_by_hand(const Tensor& x, double factor, int power) {
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) value = factor * std::pow(value, power);
  return from_vector(values, x.shape());
}

struct Cube final : Operator {
  explicit Cube(bool reads_in_forward) : reads(reads_in_forward) {}
  std::string_view name() const override { return "Cube"; }
  Tensor forward(Inputs in) override {
    save(in[0]);
    return reads ? cubes_by_hand(in[0], 1, 3) : in[0] * in[0] * in[0];
  }
  Gradients backward(const Tensor& grad) override {
    return {cubes_by_hand(grad, 1, 1) * cubes_by_hand(saved(0), 3, 2)};
  }
  bool reads;
};

}  // namespace

TEST_CASE(
    "every registered Operator runs under vmap on each axis as in a loop, with its gradients") {
  constexpr int64_t count = 3;
  for (const OpEntry& entry : registered_ops()) {
    for (const Sample& sample : entry.samples) {
      const RandomState before = (sample.draw(), current_generator().state());
      const std::vector<std::vector<Tensor>> draws = {sample.draw(), sample.draw(), sample.draw()};
      const RandomState drawn = current_generator().state();
      sample.call(draws[0]);
      const bool is_random = current_generator().state() != drawn && drawn != before;
      int most_axes = 0;
      for (const Shape& shape : sample.shapes) most_axes = std::max(most_axes, shape.rank());

      // With all the inputs mapped, and then with each alone.
      for (int trial = 0; trial <= most_axes + std::ssize(sample.shapes); ++trial) {
        INFO(entry.name << " on " << sample.shapes[0] << ", trial " << trial);
        VmapOptions options;
        Inputs inputs;
        for (int i = 0; i < std::ssize(sample.shapes); ++i) {
          const int axis = std::min(trial, sample.shapes[i].rank());
          const bool is_mapped = trial <= most_axes || trial - most_axes - 1 == i;
          options.in_axes.push_back(is_mapped ? std::optional(axis) : std::nullopt);
          const Tensor x =
              is_mapped ? stack({draws[0][i], draws[1][i], draws[2][i]}, axis) : draws[0][i];
          inputs.push_back(x.detach().set_requires_grad());
        }
        const auto mapped = [&](const Inputs& in) { return vmap(sample.call, options)(in); };
        if (is_random) {
          CHECK((mapped(inputs).numel() == 0 || gradcheck(mapped, inputs)));
          continue;
        }
        const Tensor y = mapped(inputs);
        const Tensor expected = looped(
            [&](int64_t index) {
              Inputs own = inputs;
              for (size_t i = 0; i < own.size(); ++i) {
                if (options.in_axes[i]) own[i] = select(own[i], *options.in_axes[i], index);
              }
              return sample.call(own);
            },
            count);
        const Tensor seed = randn_like(y);
        CHECK(near(y, expected, 1e-12));
        CHECK(all_near(grad(y, inputs, {.seed = seed}), grad(expected, inputs, {.seed = seed})));
      }
    }
  }
}

TEST_CASE("vmap gives each sample's gradients, eagerly and compiled", "[device]") {
  const UseDevice there(tested_device());
  nn::Sequential net(nn::Linear(4, 6), nn::Tanh(), nn::Linear(6, 3));
  const auto slopes = [&](const Tensor& x, const Tensor& label) {
    return grad(cross_entropy(net(x), label), net.parameters());
  };
  const auto compiled = compile(vmap(slopes));
  for (int call = 0; call < 3; ++call) {
    const Tensor xs = randn({5, 4});
    const Tensor labels = randint(0, 3, {5});
    for (const std::vector<Tensor>& found : {vmap(slopes)(xs, labels), compiled(xs, labels)}) {
      for (size_t i = 0; i < found.size(); ++i) {
        const auto own = [&](int64_t row) {
          return slopes(select(xs, 0, row), select(labels, 0, row))[i];
        };
        CHECK(near(found[i], looped(own, 5), 1e-4));
      }
    }
  }
  CHECK(compiled.stats().replays == 2);
}

TEST_CASE("vmap nests, places its axis, and is differentiable twice through what it captures") {
  const auto distances = [](const Inputs& in) {
    const Tensor scale = exp(in[2]);
    const auto one = [&](const Tensor& a, const Tensor& b) { return sum(sin(a - b) * scale); };
    return vmap(vmap(one, {.in_axes = {std::nullopt, -1}}),
                {.in_axes = {0, std::nullopt}, .out_axis = 1})(in[0], in[1]);
  };
  const Inputs in = {variable({4, 3}), variable({3, 2}), variable({3})};
  const Tensor gaps = in[0] - expand_dims(transpose(in[1], 0, 1), 1);
  CHECK(near(distances(in), sum(sin(gaps) * exp(in[2]), 2), 1e-12));
  CHECK(gradcheck(distances, in, {.order = 2}));
}

TEST_CASE("a mapped function may return several results, and take gradients by its argument") {
  const Tensor w = variable({3});
  const auto f = [&](Tensor x) {
    const Tensor y = sum(sin(x.set_requires_grad() * w));
    return std::tuple(y, grad(y, {x}, {.create_graph = true})[0], argmax(x, 0), ones({2}));
  };
  const Tensor xs = randn({4, 3}, DType::f64);
  const auto [ys, slopes, largest, constant] = vmap(f)(xs);
  CHECK(near(slopes, cos(xs * w) * w, 1e-12));
  CHECK((same(largest, argmax(xs, 1)) && same(constant, ones({4, 2})) && !xs.requires_grad()));
  CHECK(all_near(grad(sum(ys) + sum(slopes * xs), {w}),
                 grad(sum(sin(xs * w)) + sum(cos(xs * w) * w * xs), {w})));
}

TEST_CASE("each sample draws its own random numbers, and a replay draws new ones") {
  const auto draws = vmap([](const Tensor& x) {
    return std::array{rand({50}), randn_like(x), dropout(x, 0.5), randperm(50), bernoulli(x / 2)};
  });
  const auto replayed = compile(vmap([](const Tensor& x) { return dropout(x, 0.5) + rand({50}); }));
  for (const Tensor& drawn : draws(ones({2, 50})))
    CHECK(any(not_equal(select(drawn, 0, 0), select(drawn, 0, 1))).item<bool>());
  CHECK(same(sort(draws(ones({2, 50}))[3], 1).values, broadcast_to(arange(50), {2, 50})));
  for (uint64_t seed = 0; seed < 4; ++seed) {
    manual_seed(seed);
    const Tensor expected =
        vmap([](const Tensor& x) { return dropout(x, 0.5) + rand({50}); })(ones({2, 50}));
    manual_seed(seed);
    CHECK(same(replayed(ones({2, 50})), expected));
  }
}

TEST_CASE("an Operator that reads elements is looped over") {
  const bool reads_in_forward = GENERATE(false, true);
  const Tensor xs = variable({4, 3});
  const Tensor w = variable({3});
  const Tensor y =
      vmap([&](const Tensor& x) { return record<Cube>({x * w}, reads_in_forward); })(xs);
  const Tensor seed = randn_like(y);
  CHECK(near(y, pow(xs * w, 3), 1e-12));
  CHECK(all_near(grad(y, {xs, w}, {.seed = seed}), grad(pow(xs * w, 3), {xs, w}, {.seed = seed})));
  const auto cubes = [&](const Tensor& x) { return record<Cube>({x}, reads_in_forward); };
  CHECK(near(jacobian(cubes, w.detach()),
             jacobian([](const Tensor& x) { return pow(x, 3); }, w.detach()), 1e-12));
}

TEST_CASE("a sample keeps its LoD, where the samples lie along another axis") {
  const Lod lod = Lod::from_lengths({{2, 0, 3}});
  const Tensor x = with_lod(randn({5, 4}), lod);
  const Tensor y = vmap([](const Tensor& column) { return sequence_softmax(column); },
                        {.in_axes = {1}, .out_axis = 1})(x);
  CHECK((near(y, sequence_softmax(x)) && y.lod() == lod));
  CHECK(refuses<LodError>([&] { vmap([](const Tensor& row) { return row; })(x); },
                          {"LoD", "another axis"}));
}

TEST_CASE("vmap refuses what has no meaning for a batch") {
  Tensor w = variable({3});
  const Tensor xs = variable({2, 3});
  const auto refused = [&](const auto& f, const std::string& cause) {
    return refuses<ValueError>([&] { vmap(f)(xs); }, {"vmap", cause});
  };
  const Tensor before = clone(w.detach());
  CHECK(refused([&](const Tensor& x) { sum(x * w).backward(); }, "backward()"));
  CHECK(refused([](const Tensor& x) { return x * sum(x).item<double>(); }, "item()"));
  CHECK(refused([&](const Tensor& x) { w.assign(x.detach()); }, "from outside"));
  CHECK(refused([](const Tensor& x) { x.detach().assign(0); }, "its argument"));
  CHECK((same(w, before) && !w.grad().defined()));

  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK(refuses<ShapeError>([&] { vmap(add)(xs, w); }, {"input 1", "3 samples", "has 2"}));
  CHECK(refuses<ShapeError>([&] { vmap(add, {.in_axes = {2, 0}})(xs, w); }, {"no axis 2"}));
  CHECK(refuses<ShapeError>([&] { vmap(add, {.out_axis = 2})(xs, xs); }, {"no axis 2"}));
  CHECK(refuses<ValueError>([&] { vmap(add, {.in_axes = {0}})(xs, w); }, {"1 entries for 2"}));
  CHECK(refuses<ValueError>([&] { vmap(add, {.in_axes = {std::nullopt, std::nullopt}})(xs, w); },
                            {"no input"}));

  const Tensor y = vmap([](const Tensor& x) { return exp(x); })(xs);
  const NoGrad off;
  y.detach().assign(0);
  const EnableGrad on;
  CHECK(refuses<TapeError>([&] { sum(y).backward(); }, {"Vmap", "written to"}));
}

TEST_CASE("a Jacobian's rows all meet the dropout of its one forward pass") {
  const Tensor x = randn({1, 4, 3}, DType::f64);
  const auto f = [](const Tensor& q) {
    return recompute([](const Inputs& in) { return dropout(in[0], 0.5); },
                     {attention(q, q, q, {.dropout = 0.5})});
  };
  manual_seed(2);
  const Tensor batched = jacobian(f, x);
  manual_seed(2);
  const DebugMode one_by_one;
  CHECK(near(batched, jacobian(f, x), 1e-12));
}
