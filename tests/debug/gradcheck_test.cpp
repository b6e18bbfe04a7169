#include <cmath>

#include "support/testing.h"
#include "support/wrong_operator.h"
// clang-format off
#include <spool/debug/catch2.h>
// clang-format on

namespace {

enum class Fault : uint8_t {
  none,
  doubled,
  slightly_off,
  wrong_sign,
  mean_for_sum,
  wrong_axis,
  zeros,
  undefined,
  unreduced,
  ignores_seed,
  transposed,
  wrong_formula,
  last_row_lost,
  not_finite,
  second_order,
};

// y = sin(x) * w, for a square x and one w for each column.
struct Planted final : Operator {
  explicit Planted(Fault planted) : fault(planted) {}

  std::string_view name() const override { return "Planted"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return sin(in[0]) * in[1];
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    const Tensor w = saved(1);
    const Tensor dx = grad * w * cos(x);
    const Tensor terms = grad * sin(x);
    const Tensor dw = sum(terms, 0);
    switch (fault) {
      case Fault::doubled: return {2 * dx, dw};
      case Fault::slightly_off: return {1.002 * dx, dw};
      case Fault::wrong_sign: return {dx, -dw};
      case Fault::mean_for_sum: return {dx, mean(terms, 0)};
      case Fault::wrong_axis: return {dx, sum(terms, 1)};
      case Fault::zeros: return {dx, zeros_like(w)};
      case Fault::undefined: return {dx, {}};
      case Fault::unreduced: return {dx, terms};
      case Fault::ignores_seed: return {w * cos(x), dw};
      case Fault::transposed: return {transpose(dx, 0, 1), dw};
      case Fault::wrong_formula: return {grad * w * sin(x), dw};
      case Fault::last_row_lost: return {pad(slice(dx, 0, 0, -1), 0, 0, 1), dw};
      case Fault::not_finite: return {dx / (x - x), dw};
      case Fault::second_order: return {grad * w * cos(x.detach()), dw};
      case Fault::none: break;
    }
    return {dx, dw};
  }

  Fault fault;
};

// More than twenty ops, with kinks and dropout among them, and the planted one in the middle.
struct Suspect {
  explicit Suspect(Fault planted, int64_t width = 4)
      : fault(planted),
        first(width, width),
        second(width, width),
        gain(variable({width}, DType::f32)),
        x(randn({width, width})) {}

  Tensor loss() {
    Tensor h = tanh(first(x));
    h = dropout(relu(h * 2 + 0.5), 0.2) + softmax(h, 1) * sigmoid(first(h)) - exp(-square(h));
    h = record<Planted>({h, gain}, fault);
    planted_line = __LINE__ - 1;
    h = gelu(second(h)) + maximum(h, 0.1 * second(h)) / (1 + abs(h));
    return mean(logsumexp(h, 1)) + norm(h);
  }

  GradcheckReport check(const GradcheckOptions& options = {}) {
    return gradcheck([&] { return loss(); },
                     {first.weight, first.bias, gain, second.weight, second.bias}, options);
  }

  Fault fault;
  nn::Linear first, second;
  Tensor gain, x;
  int planted_line = 0;
};

struct SingleOnly final : Operator {
  explicit SingleOnly(float claimed) : slope(claimed) {}
  std::string_view name() const override { return "SingleOnly"; }
  Tensor forward(Inputs in) override {
    Tensor y = contiguous(clone(in[0]));
    for (float& value : y.mutable_data<float>()) value *= 3;
    return y;
  }
  Gradients backward(const Tensor& grad) override { return {grad * slope}; }
  float slope;
};

}  // namespace

TEST_CASE("gradcheck names the Operator, its line and its mistake in the middle of a network") {
  using Case = std::tuple<Fault, int, std::string>;
  const auto [fault, input, diagnosis] = GENERATE(
      Case{Fault::doubled, 0, "is 2 times"}, Case{Fault::slightly_off, 0, "is 1.002 times"},
      Case{Fault::wrong_sign, 1, "sign"}, Case{Fault::mean_for_sum, 1, "mean where a sum"},
      Case{Fault::wrong_axis, 1, "wrong axis"}, Case{Fault::zeros, 1, "missing"},
      Case{Fault::undefined, -1, "no gradient for input 1"}, Case{Fault::unreduced, -1, "sum_to"},
      Case{Fault::ignores_seed, 0, "ignores the incoming"},
      Case{Fault::transposed, 0, "is transposed"}, Case{Fault::wrong_formula, 0, ""},
      Case{Fault::last_row_lost, 0, "missing on 4 of 16"},
      Case{Fault::not_finite, 0, "not finite"});
  Suspect suspect(fault);
  REQUIRE(Stepper(suspect.loss()).remaining() >= 20);
  const GradcheckReport report = suspect.check();
  INFO(report);
  CHECK_FALSE(report);
  CHECK(report.culprit == "Planted");
  CHECK(report.where == site(fmt::format("gradcheck_test.cpp:{}", suspect.planted_line)));
  CHECK(report.input == input);
  CHECK(contains(report.diagnosis, diagnosis));
}

TEST_CASE("a fault of second order passes the first, and is named in the second") {
  Suspect suspect(Fault::second_order);
  CHECK(suspect.check());
  const GradcheckReport report = suspect.check({.order = 2});
  CHECK(report.culprit == "Planted");
  CHECK(report.order == 2);

  const auto penalty = [&] {
    return norm(grad(suspect.loss(), {suspect.first.weight}, {.create_graph = true})[0]);
  };
  CHECK(gradcheck(penalty, {suspect.first.weight}).culprit == "Planted");
}

TEST_CASE("the same network with right ops raises no alarm over 100 seeds") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    manual_seed(seed);
    const GradcheckReport report = Suspect(Fault::none)
                                       .check({.order = seed % 10 == 0 ? 2 : 1,
                                               .max_elements = seed % 4 == 0 ? 16 : 0,
                                               .seed = seed});
    INFO("seed " << seed << ": " << report);
    CHECK(report);
  }
}

TEST_CASE("large inputs are checked along random directions, down to the worst element") {
  constexpr int64_t width = 230;  // over 100,000 parameters
  CHECK(Suspect(Fault::none, width).check({.max_elements = 0}));
  CHECK(Suspect(Fault::slightly_off, 40).check().culprit == "Planted");

  const auto planted = [](const Inputs& in) { return record<Planted>(in, Fault::last_row_lost); };
  const GradcheckReport report = gradcheck(planted, {variable({60, 60}), variable({60})});
  REQUIRE(report.element.size() == 2);
  CHECK(report.element[0] == 59);
  CHECK(report.analytic == 0);
  CHECK(report.numeric != 0);
}

TEST_CASE(
    "checking a model leaves its parameters, their gradients and the generator as they were") {
  Suspect suspect(Fault::doubled);
  const Tensor earlier = suspect.loss();
  const Tensor weight = clone(suspect.first.weight.detach());
  suspect.gain.set_grad(ones({4}));
  const RandomState random = current_generator().state();
  CHECK_FALSE(suspect.check());
  CHECK(refuses(
      [&] { gradcheck([]() -> Tensor { throw ValueError("no loss"); }, {suspect.first.weight}); },
      {"no loss"}));
  CHECK(same(suspect.first.weight, weight));
  CHECK(suspect.first.weight.is_leaf());
  CHECK_FALSE(suspect.first.weight.grad().defined());
  CHECK(same(suspect.gain.grad(), ones({4})));
  CHECK(current_generator().state() == random);
  CHECK_NOTHROW(earlier.backward());
}

TEST_CASE("a kink is no fault, and does not hide one") {
  const Tensor x = tensor({0, 1, 1, -2}).set_requires_grad();
  for (const Function& f : std::vector<Function>{[](const Inputs& in) { return relu(in[0]); },
                                                 [](const Inputs& in) {
                                                   return max(in[0]) * max(in[0]) +
                                                          abs(in[0]) * relu(in[0]) + relu(in[0]);
                                                 }}) {
    const GradcheckReport report = gradcheck(f, {x}, {.order = 2});
    INFO(report);
    CHECK(report);
    CHECK(report.at_kink);
  }
  const GradcheckReport cut =
      gradcheck([](const Inputs& in) { return relu(in[0]) * in[0].detach(); }, {x});
  CHECK_FALSE(cut);
  CHECK(cut.culprit.empty());
  CHECK(contains(cut.to_string(), "detach()"));
  CHECK(gradcheck([](const Inputs& in) { return sqrt(abs(in[0])); }, {x}).culprit == "Sqrt");
}

TEST_CASE("very large and very small values raise no alarm, and hide no fault") {
  for (const double scale : {1e-9, 1e9}) {
    const Tensor x = ((1 + rand({3, 3}, DType::f64)) * scale).set_requires_grad();
    CHECK(gradcheck([](const Inputs& in) { return log(in[0]) + sqrt(in[0]); }, {x}));
    const auto scaled = [&](const Inputs& in) {
      return record<Planted>(in, Fault::slightly_off) * scale;
    };
    CHECK(gradcheck(scaled, {variable({3, 3}), variable({3})}).culprit == "Planted");
  }
}

TEST_CASE("gradcheck does not pass when it had nothing to check") {
  const auto verdict = [](const Function& f, const Tensor& x) { return gradcheck(f, {x}).verdict; };
  constexpr auto nothing = GradcheckReport::Verdict::nothing_to_check;
  const auto doubled = [](const Inputs& in) { return in[0] * 2; };
  CHECK(verdict(doubled, ones({2})) == nothing);
  CHECK(verdict(doubled, variable({0})) == nothing);
  CHECK(verdict([](const Inputs& in) { return argmax(in[0]); }, variable({2})) == nothing);
  CHECK(verdict([](const Inputs& in) { return ones_like(in[0]); }, variable({2})) == nothing);
  CHECK(verdict([](const Inputs& in) { return in[0] * NAN; }, variable({2})) !=
        GradcheckReport::Verdict::passed);
  CHECK_FALSE(gradcheck(doubled, {ones({2})}));

  double drift = 0;
  CHECK(contains(
      gradcheck([&](const Inputs& in) { return in[0] + ++drift; }, {variable({2})}).diagnosis,
      "another result"));
  CHECK(refuses<ValueError>([&] { gradcheck(doubled, {variable({2})}, {.order = 3}); }, {"order"}));
}

TEST_CASE("an Operator that takes float32 alone is checked in float32, with a note") {
  const auto check = [](float slope) {
    return gradcheck([=](const Inputs& in) { return tanh(record<SingleOnly>(in, slope)); },
                     {(0.2 * randn({5})).set_requires_grad()});
  };
  CHECK(check(3));
  CHECK(contains(check(3).to_string(), "float32"));
  CHECK(check(2).culprit == "SingleOnly");
}

TEST_CASE("the matchers pass what is right, and describe what is not") {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  CHECK_THAT(x + 1e-7, is_close_to(x));
  CHECK_THAT(flatten(x), !is_close_to(x));
  const auto close = is_close_to(x);
  CHECK_FALSE(close.match(tensor({{1, 2.1}, {NAN, 4}})));
  CHECK(contains(close.describe(), "2 of its elements differ. The worst is [1, 0]: nan, not 3"));

  const Function f = [](const Inputs& in) { return tanh(in[0]); };
  CHECK_THAT(f, has_right_gradients({variable({3})}, {.order = 2}));
  Suspect suspect(Fault::wrong_sign);
  const auto right = has_right_gradients({suspect.gain});
  CHECK_FALSE(right.match([&] { return suspect.loss(); }));
  CHECK(contains(right.describe(), "Planted " + site("at gradcheck_test.cpp")));
}

TEST_CASE("a result that cancels raises no alarm, and is not called a kink") {
  for (int trial = 0; trial < 5; ++trial) {
    for (const Function& f :
         std::vector<Function>{[](const Inputs& in) { return sum(layer_norm(in[0])); },
                               [](const Inputs& in) { return sum(softmax(in[0], 1)); }}) {
      const GradcheckReport report = gradcheck(f, {variable({3, 4})}, {.order = 2});
      INFO(report);
      CHECK(report);
      CHECK_FALSE(report.at_kink);
    }
  }
  CHECK(gradcheck([](const Inputs& in) { return sin(in[0]); },
                  {(variable({3}).detach() + 1e6).set_requires_grad()}));
}

TEST_CASE("neither a vanishing gradient nor float32 layers upstream hide a fault") {
  const auto buried = [](const Inputs& in) {
    Tensor h = record<Planted>(in, Fault::slightly_off);
    for (int i = 0; i < 14; ++i) h = sigmoid(h);
    return h;
  };
  CHECK(gradcheck(buried, {variable({3, 3}), variable({3})}).culprit == "Planted");
  Suspect suspect(Fault::slightly_off);
  const auto last_layer = [&] {
    return record<Planted>({suspect.second(relu(suspect.first(suspect.x))), suspect.gain},
                           suspect.fault);
  };
  CHECK(gradcheck(last_layer, suspect.second.parameters()).culprit == "Planted");
}

TEST_CASE("a fault at special values is not excused as a kink") {
  using Rule = std::function<Tensor(const Tensor& x, const Tensor& grad)>;
  struct Custom final : Operator {
    Custom(Tensor (*function)(const Tensor&), Rule backward_rule)
        : apply(function), rule(std::move(backward_rule)) {}
    std::string_view name() const override { return "Custom"; }
    Tensor forward(Inputs in) override {
      save(in[0]);
      return apply(in[0]);
    }
    Gradients backward(const Tensor& grad) override { return {rule(saved(0), grad)}; }
    Tensor (*apply)(const Tensor&);
    Rule rule;
  };
  const auto culprit = [](Tensor (*function)(const Tensor&), const Rule& rule) {
    return gradcheck([&](const Inputs& in) { return sum(record<Custom>(in, function, rule)); },
                     {zeros({4}).set_requires_grad()})
        .culprit;
  };
  CHECK(culprit(spool::exp, [](auto x, auto g) { return g * exp(x) * not_equal(x, 0); }) ==
        "Custom");
  CHECK(culprit(relu, [](auto x, auto g) { return g * where(equal(x, 0), 100, x > 0); }) ==
        "Custom");
  CHECK(culprit(spool::max, [](auto x, auto g) { return g * equal(x, max(x)); }) == "Custom");
  CHECK(culprit(relu, [](auto x, auto g) { return g * (x >= 0); }).empty());
  CHECK(culprit(clone, [](auto /*x*/, auto g) {
          return full_like(g, 0) + g + 0 * g.template data<double>()[0];
        }) == "Custom");
}

TEST_CASE("every built-in op passes where its inputs are full of ties, zeros and bounds") {
  for (const OpEntry& entry : registered_ops()) {
    const Sample& sample = entry.samples[0];
    std::vector<Tensor> inputs = sample.draw();
    for (Tensor& input : inputs)
      input = (sample.range.low < 0 ? round(input.detach() / 2) : ceil(input.detach()))
                  .set_requires_grad();
    try {
      if (!all(isfinite(sample.call(inputs))).item<bool>()) continue;
    } catch (const Error&) {
      continue;  // such as a matrix that has become singular
    }
    const GradcheckReport report = gradcheck(sample.call, inputs, {.max_elements = 24});
    INFO(entry.name << ": " << report);
    CHECK(report.verdict != GradcheckReport::Verdict::failed);
  }
}

TEST_CASE("the checker and a checkpoint leave batch norm's statistics alone") {
  nn::BatchNorm1d norm(3);
  const Tensor x = variable({4, 3}, DType::f32);
  CHECK(gradcheck([&] { return norm(x); }, norm.parameters()));
  CHECK(same(norm.running_mean, zeros({3})));
  sum(checkpoint([&](const Inputs& in) { return norm(in[0]); }, {x})).backward();
  CHECK(norm.num_batches_tracked.item<int>() == 1);
  CHECK(near(norm.running_mean, 0.1 * mean(x, 0)));
}

namespace {

// y = sum(sin(a)) * sum(exp(b))
struct Mixup final : Operator {
  explicit Mixup(bool swap) : swaps(swap) {}
  std::string_view name() const override { return "Mixup"; }
  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return sum(sin(in[0])) * sum(exp(in[1]));
  }
  Gradients backward(const Tensor& grad) override {
    const Tensor da = grad * cos(saved(0)) * sum(exp(saved(1)));
    const Tensor db = grad * sum(sin(saved(0))) * exp(saved(1));
    return swaps ? Gradients{db, da} : Gradients{reshape(transpose(da, 0, 1), da.shape()), db};
  }
  bool swaps;
};

}  // namespace

TEST_CASE("swapped and transposed gradients are told for what they are") {
  const auto diagnosis = [](bool swaps, const Shape& a, const Shape& b) {
    return gradcheck([&](const Inputs& in) { return record<Mixup>(in, swaps); },
                     {variable(a), variable(b)})
        .diagnosis;
  };
  CHECK(contains(diagnosis(true, {2, 3}, {2, 3}), "inputs 0 and 1 are swapped"));
  CHECK(contains(diagnosis(true, {20, 30}, {20, 30}), "inputs 0 and 1 are swapped"));
  CHECK(contains(diagnosis(true, {3}, {2, 3}), "inputs 0 and 1 seem to be swapped"));
  CHECK(contains(diagnosis(false, {2, 3}, {2}), "is transposed"));
  CHECK(contains(diagnosis(false, {20, 20}, {2}), "is transposed"));
}

TEST_CASE("a deliberate detach() is told from any other way off the tape") {
  const Tensor x = variable({3});
  const int line = __LINE__ + 1;
  const auto halved = [](const Inputs& in) { return in[0] * in[0].detach(); };
  const GradcheckReport cut = gradcheck(halved, {x});
  CHECK(cut.culprit.empty());
  CHECK(
      contains(cut.diagnosis, site(fmt::format("from detach() at gradcheck_test.cpp:{},", line))));
  const auto straight_through = [](const Inputs& in) {
    return in[0] + (round(in[0]) - in[0]).detach();
  };
  CHECK(contains(gradcheck(straight_through, {x}).diagnosis, "on purpose"));
  const auto read = [](const Inputs& in) {
    return in[0].detach() * in[0] * sum(in[0]).item<double>();
  };
  CHECK(contains(gradcheck(read, {x}).diagnosis, "off the tape"));
}

TEST_CASE("a wrong Operator is named inside vmap and recompute, and stepped through") {
  const int line = __LINE__ + 1;
  const auto wrong = [](const Tensor& x) { return sin(record<Tripler>({x})); };
  const Function segment = [&](const Inputs& in) { return wrong(in[0]); };
  for (const Function& f : std::vector<Function>{
           [&](const Inputs& in) { return vmap(wrong)(in[0]); },
           [&](const Inputs& in) { return recompute(segment, in); },
           [&](const Inputs& in) {
             return vmap([&](const Tensor& row) { return recompute(segment, {row}); })(in[0]);
           }}) {
    const GradcheckReport report = gradcheck(f, {variable({2, 3})});
    CHECK(report.culprit == "Tripler");
    CHECK(report.where == site(fmt::format("gradcheck_test.cpp:{}", line)));

    const DebugMode debug;
    CHECK(gradcheck(Stepper(sum(f({variable({2, 3})}))).run_to_op("Tripler")).culprit == "Tripler");
  }
}

TEST_CASE("a kink in one op is no excuse where the whole is smooth") {
  for (const int64_t centres : {1, 30}) {
    const Tensor c = arange(centres, DType::f64)[{ellipsis, new_axis}] * 100;
    const Tensor x = zeros({1, 1}, DType::f64).set_requires_grad();
    const auto smooth = [&](const Tensor& at) { return sum(exp(-0.5 * squared_cdist(at, c))); };
    const auto kinked = [&](const Inputs& in) { return exp(-0.5 * square(cdist(in[0], c))); };
    CHECK(near(sum(hessian(smooth, x)), tensor(-1, DType::f64)));
    CHECK(gradcheck([&](const Inputs& in) { return smooth(in[0]); }, {x}, {.order = 2}));
    CHECK(contains(gradcheck(kinked, {x}, {.order = 2}).to_string(), "squared_cdist"));
  }
  const Tensor zero = zeros({1}, DType::f64).set_requires_grad();
  CHECK_FALSE(gradcheck([](const Inputs& in) { return relu(in[0]) - relu(-in[0]); }, {zero}));
  CHECK(gradcheck([](const Inputs& in) { return relu(in[0]) * 2; }, {zero}));
}

TEST_CASE("a training step is refused, and nothing changes") {
  nn::Linear layer(2, 1);
  optim::Adam adam(layer.parameters());
  const auto step = [&] {
    adam.zero_grad();
    const Tensor loss = sum(layer(ones({1, 2})));
    loss.backward();
    adam.step();
    return loss;
  };
  const auto compiled = compile(step);
  for (int i = 0; i < 3; ++i) compiled();
  const Tensor weight = clone(layer.weight.detach());
  CHECK(refuses<TapeError>([&] { gradcheck(step, layer.parameters()); }, {"training step"}));
  CHECK(refuses<TapeError>([&] { gradcheck([&] { return compiled(); }, layer.parameters()); }));
  CHECK(adam.steps() == 3);
  CHECK(same(layer.weight, weight));
  CHECK(same(layer.weight.grad(), ones({1, 2})));
}
