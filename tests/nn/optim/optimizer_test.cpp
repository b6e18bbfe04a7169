#include <cmath>
#include <memory>

#include "support/fixtures.h"

namespace {

using Trainables = std::vector<Tensor>;
using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Trainables&)>;

// The problem of record_optimizers.py.
struct RobustFit : nn::Module {
  explicit RobustFit(DType dtype = DType::f64, Layout layout = Layout::dense) {
    static const TensorMap problem = load_fixture("optimizers", "problem");
    x = buffer("x", cast(problem.at("x"), dtype));
    y = buffer("y", cast(problem.at("y"), dtype));
    weight = parameter("weight", relaid(cast(problem.at("weight"), dtype), layout));
    bias = parameter("bias", relaid(cast(problem.at("bias"), dtype), layout));
  }

  Tensor train(optim::Optimizer& optimizer, int steps) {
    Inputs losses;
    for (int step = 0; step < steps; ++step) {
      losses.push_back(optimizer.step([&] {
        ++calls;
        const Tensor error = linear(x, weight, bias) - y;
        const Tensor loss = mean(sqrt(1 + square(error))) + 0.01 * sum(square(weight));
        loss.backward();
        if (clip) clip(parameters());
        return loss.detach();
      }));
    }
    return stack(losses);
  }

  void check(const std::string& name, optim::Optimizer& optimizer, double tolerance = 1e-8) {
    INFO(name);
    const TensorMap expected = load_fixture("optimizers", name);
    CHECK(near(cast(train(optimizer, 10), DType::f64), expected.at("losses"), tolerance));
    CHECK(near(cast(weight, DType::f64), expected.at("weight"), tolerance));
    CHECK(near(cast(bias, DType::f64), expected.at("bias"), tolerance));
    CHECK(calls == expected.at("calls").item<int>());
  }

  Tensor x, y, weight, bias;
  std::function<void(const Trainables&)> clip;
  int calls = 0;
};

template <class Kind, class Options>
MakeOptimizer maker(Options options) {
  return [=](const Trainables& parameters) { return std::make_unique<Kind>(parameters, options); };
}

MakeOptimizer make_sgd(optim::SGDOptions options) { return maker<optim::SGD>(options); }
MakeOptimizer make_adam(optim::AdamOptions options) { return maker<optim::Adam>(options); }
MakeOptimizer make_adamw(optim::AdamWOptions options) { return maker<optim::AdamW>(options); }
MakeOptimizer make_rmsprop(optim::RMSpropOptions options) { return maker<optim::RMSprop>(options); }
MakeOptimizer make_adagrad(optim::AdagradOptions options) { return maker<optim::Adagrad>(options); }
MakeOptimizer make_lbfgs(optim::LBFGSOptions options) { return maker<optim::LBFGS>(options); }

MakeOptimizer make_wolfe(double lr, int64_t max_iter, int64_t max_eval) {
  return make_lbfgs({.lr = lr,
                     .max_iter = max_iter,
                     .max_eval = max_eval,
                     .line_search = optim::LineSearch::strong_wolfe});
}

std::map<std::string, MakeOptimizer> elementwise_optimizers() {
  return {
      {"sgd", make_sgd({})},
      {"sgd_decay", make_sgd({.lr = 0.1, .weight_decay = 0.1})},
      {"momentum", make_sgd({.lr = 0.1, .momentum = 0.9})},
      {"nesterov", make_sgd({.lr = 0.1, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true})},
      {"adam", make_adam({})},
      {"adam_options", make_adam({0.1, 0.8, 0.9, 1e-3, 0.1})},
      {"amsgrad", make_adam({.lr = 0.3, .beta1 = 0.8, .beta2 = 0.5, .amsgrad = true})},
      {"adamw_amsgrad", make_adamw({.lr = 0.3, .beta1 = 0.8, .beta2 = 0.5, .amsgrad = true})},
      {"adamw", make_adamw({})},
      {"adamw_options", make_adamw({0.1, 0.8, 0.9, 1e-3, 0.3})},
      {"rmsprop", make_rmsprop({})},
      {"rmsprop_centered", make_rmsprop({.centered = true})},
      {"rmsprop_momentum", make_rmsprop({.momentum = 0.5})},
      {"rmsprop_options", make_rmsprop({0.02, 0.9, 1e-3, 0.1, 0.5, true})},
      {"adagrad", make_adagrad({})},
      {"adagrad_options", make_adagrad({0.1, 0.2, 0.1, 0.5, 1e-3})},
  };
}

std::map<std::string, MakeOptimizer> all_optimizers() {
  auto all = elementwise_optimizers();
  all["lbfgs"] = make_lbfgs({.lr = 0.3, .max_iter = 3, .history_size = 4});
  all["wolfe"] = make_wolfe(1, 3, 20);
  all["wolfe_short"] = make_wolfe(0.001, 2, 20);
  all["wolfe_long"] = make_wolfe(50, 2, 20);
  all["wolfe_budget"] = make_wolfe(20, 2, 4);
  return all;
}

bool same_optimizer_state(const TensorMap& a, const TensorMap& b) {
  return std::ranges::equal(a, b, [](const auto& first, const auto& second) {
    return first.first == second.first && same(first.second, second.second);
  });
}

Tensor zeros_with_grad(const Tensor& grad) {
  Tensor parameter = zeros_like(grad).set_requires_grad();
  parameter.set_grad(grad);
  return parameter;
}

optim::Optimizer::Closure closure_of(const std::function<Tensor()>& compute) {
  return [=] {
    Tensor loss = compute();
    loss.backward();
    return loss;
  };
}

}  // namespace

TEST_CASE("ten steps of each optimizer agree with PyTorch, in every layout") {
  for (const auto& [name, make] : all_optimizers()) {
    for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
      RobustFit model(DType::f64, layout);
      model.check(name, *make(model.parameters()));
    }
  }
}

TEST_CASE("the fused optimizer steps agree with PyTorch in both dtypes, on every instruction set") {
  on_every_instruction_set([] {
    for (const auto& [name, make] : elementwise_optimizers()) {
      for (const DType dtype : {DType::f32, DType::f64}) {
        RobustFit model(dtype);
        model.check(name, *make(model.parameters()), dtype == DType::f32 ? 1e-4 : 1e-8);
      }
    }
  });
}

TEST_CASE("groups keep their own options under one schedule, as in PyTorch") {
  RobustFit model;
  optim::AdamW optimizer({model.weight}, {.lr = 0.1, .weight_decay = 0.2});
  optimizer.add_group({model.bias}, {.lr = 0.01, .beta1 = 0.5, .weight_decay = 0});
  optimizer.set_schedule(optim::step_decay(4, 0.5));
  model.check("groups", optimizer);
  CHECK(optimizer.groups() == 2);
  CHECK(optimizer.steps() == 10);
  CHECK(optimizer.lr(1) == 0.01);
  CHECK(optimizer.scheduled_lr(1) == 0.0025);
}

TEST_CASE("a warm-up followed by a cosine agrees with PyTorch") {
  RobustFit model;
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  optimizer.set_schedule(optim::warm_up(3, optim::cosine_decay(7, 0.1)));
  model.check("warm_cosine", optimizer);
}

TEST_CASE("one cycle agrees with PyTorch") {
  RobustFit model;
  optim::SGD optimizer(model.parameters(), {.lr = 0.5});
  optimizer.set_schedule(optim::one_cycle(10));
  model.check("one_cycle", optimizer);
}

TEST_CASE("schedules hold their last value, and refuse what makes no sense") {
  CHECK(optim::cosine_decay(10, 0.25)(1000) == 0.25);
  CHECK(optim::cosine_decay(0)(0) == 0);
  CHECK(optim::warm_up(4)(0) == 0.25);
  CHECK(optim::warm_up(4)(1000) == 1);
  CHECK(optim::warm_up(0, optim::step_decay(1, 0.5))(2) == 0.25);
  CHECK(refuses<ValueError>([] { optim::step_decay(0); }, {"step_decay", "period is 0"}));
  CHECK(refuses<ValueError>([] { optim::cosine_decay(-1); }, {"cosine_decay", "-1"}));
  CHECK(refuses<ValueError>([] { optim::warm_up(-1); }, {"warm_up", "-1"}));

  const Tensor parameter = zeros_with_grad(ones({2}));
  optim::SGD optimizer({parameter});
  optimizer.set_schedule([](int64_t /*step*/) { return NAN; });
  CHECK(refuses<ValueError>([&] { optimizer.step(); }, {"SGD", "schedule", "nan"}));
  CHECK(same(parameter, zeros({2})));
}

TEST_CASE("set_lr changes one group or all of them") {
  const Tensor first = zeros_with_grad(tensor(1));
  const Tensor second = zeros_with_grad(tensor(1));
  optim::SGD optimizer({first});
  optimizer.add_group({second}, {});
  optimizer.set_lr(2);
  optimizer.set_lr(4, 1);
  optimizer.step();
  CHECK(first.item<double>() == -2);
  CHECK(second.item<double>() == -4);
  CHECK(refuses<IndexError>([&] { optimizer.set_lr(1, 2); }, {"SGD", "group 2"}));
  CHECK(refuses<ValueError>([&] { optimizer.set_lr(-1); }, {"SGD", "lr is -1"}));
  CHECK(optimizer.lr() == 2);
}

TEST_CASE("clipping by norm and by value agree with PyTorch") {
  for (const bool by_norm : {true, false}) {
    RobustFit model;
    model.clip = [&](const Trainables& parameters) {
      if (by_norm) optim::clip_grad_norm(parameters, 0.3);
      if (!by_norm) optim::clip_grad_value(parameters, 0.05);
    };
    model.check(by_norm ? "clip_norm" : "clip_value", *make_sgd({.lr = 1})(model.parameters()));
  }
}

TEST_CASE("clip_grad_norm returns the norm, counts a parameter once, and survives huge gradients") {
  const Tensor a = zeros_with_grad(tensor({3}));
  const Tensor b = zeros_with_grad(tensor({4}, DType::f64));
  CHECK(optim::clip_grad_norm({a, b, a, variable({2})}, 10) == 5);
  CHECK(same(a.grad(), tensor({3})));
  CHECK(optim::clip_grad_norm({a, b, a}, 1) == 5);
  CHECK(near(a.grad(), tensor({0.6})));
  CHECK(optim::clip_grad_norm({}, 1) == 0);

  const Tensor huge = zeros_with_grad(tensor({3e30, 4e30}));
  CHECK(std::isfinite(optim::clip_grad_norm({huge}, 1)));
  CHECK(near(huge.grad(), tensor({0.6, 0.8})));
  CHECK(std::isnan(optim::clip_grad_norm({zeros_with_grad(tensor({NAN}))}, 1)));
  CHECK(refuses<ValueError>([&] { optim::clip_grad_norm({a}, -1); }, {"clip_grad_norm", "-1"}));
  CHECK(refuses<ValueError>([&] { optim::clip_grad_value({a}, NAN); }, {"clip_grad_value"}));
}

TEST_CASE("optimizers pass over a frozen parameter, and take it up again") {
  for (const auto& [name, make] : all_optimizers()) {
    INFO(name);
    RobustFit model;
    const auto optimizer = make(model.parameters());
    model.train(*optimizer, 1);
    const TensorMap before = clone(model.state_dict());
    model.weight.set_requires_grad(false);
    model.clip = [&](const Trainables& /*all*/) { model.weight.set_grad(ones_like(model.weight)); };
    model.train(*optimizer, 1);
    CHECK(same(model.weight, before.at("weight")));
    CHECK_FALSE(allclose(model.bias, before.at("bias"), {.rtol = 0}));

    model.unfreeze();
    model.clip = {};
    model.train(*optimizer, 1);
    CHECK_FALSE(allclose(model.weight, before.at("weight"), {.rtol = 0}));
  }
}

TEST_CASE("an optimizer's state follows a module that is cast half way") {
  for (const char* name : {"momentum", "adam_options", "rmsprop_options", "adagrad", "lbfgs"}) {
    INFO(name);
    RobustFit model(DType::f32);
    const auto optimizer = all_optimizers().at(name)(model.parameters());
    model.train(*optimizer, 3);
    model.to(DType::f64);
    model.train(*optimizer, 4);
    model.to(DType::f32);
    model.train(*optimizer, 3);
    CHECK(
        near(cast(model.weight, DType::f64), load_fixture("optimizers", name).at("weight"), 1e-3));
  }
}

TEST_CASE("training resumes from a state dict with the same bits") {
  for (const auto& [name, make] : all_optimizers()) {
    INFO(name);
    RobustFit model;
    RobustFit resumed;
    const auto optimizer = make(model.parameters());
    const auto restored = make(resumed.parameters());
    for (optim::Optimizer* each : {optimizer.get(), restored.get()})
      each->set_schedule(optim::cosine_decay(8));
    const TensorMap fresh = optimizer->state_dict();
    optimizer->set_lr(optimizer->lr() / 2);
    model.train(*optimizer, 3);

    resumed.load_state_dict(model.state_dict());
    restored->load_state_dict(optimizer->state_dict());
    CHECK(same(model.train(*optimizer, 3), resumed.train(*restored, 3)));
    CHECK(same(model.weight, resumed.weight));
    restored->load_state_dict(fresh);
    CHECK(same_optimizer_state(restored->state_dict(), fresh));
  }
}

TEST_CASE("an optimizer loads all of a state dict or nothing") {
  const std::string name = GENERATE("adam", "lbfgs");
  const std::string key = name == "adam" ? "state.1.exp_avg_sq" : "history.0.grad_change";
  RobustFit model;
  const auto optimizer = all_optimizers().at(name)(model.parameters());
  model.train(*optimizer, 1);
  const TensorMap earlier = clone(optimizer->state_dict());
  model.train(*optimizer, 1);
  const TensorMap before = clone(optimizer->state_dict());

  const auto refuses_with = [&](const std::string& changed, const Tensor& value,
                                const std::string& fault) {
    TensorMap state = earlier;
    state[changed] = value;
    return refuses<ValueError>([&] { optimizer->load_state_dict(state); }, {changed, fault}) &&
           same_optimizer_state(optimizer->state_dict(), before);
  };
  CHECK(refuses_with(key, {}, "missing"));
  CHECK(refuses_with(key, zeros({99}), "[99]"));
  CHECK(refuses_with("stray", zeros({}), "unexpected"));
  CHECK(refuses_with("state.0.step", tensor(-1), "-1"));
  CHECK(refuses_with("param_groups.0.lr", tensor(NAN), "nan"));
}

TEST_CASE("optimizers refuse bad parameters and options") {
  const Tensor w = variable({2});
  CHECK(refuses<ValueError>([&] { make_sgd({})({}); }, {"SGD", "empty"}));
  CHECK(refuses<ValueError>([&] { make_sgd({})({w, w}); }, {"parameter 1", "twice"}));
  CHECK(refuses<ValueError>([&] { make_sgd({})({w * 2}); }, {"parameter 0", "leaf"}));
  CHECK(refuses<ValueError>([&] { make_sgd({})({w, Tensor()}); }, {"parameter 1"}));
  CHECK(refuses<ValueError>([&] { make_sgd({.nesterov = true})({w}); }, {"momentum"}));
  CHECK(refuses<ValueError>([&] { make_adam({.beta1 = 1})({w}); }, {"Adam", "beta1 is 1"}));
  CHECK(refuses<ValueError>([&] { make_adamw({.lr = NAN})({w}); }, {"AdamW", "lr"}));
  CHECK(refuses<ValueError>([&] { make_rmsprop({.alpha = 2})({w}); }, {"RMSprop", "alpha is 2"}));
  CHECK(refuses<ValueError>([&] { make_adagrad({.eps = -1})({w}); }, {"Adagrad", "eps is -1"}));
  CHECK(refuses<ValueError>([&] { make_lbfgs({.history_size = 0})({w}); },
                            {"LBFGS", "history_size"}));

  optim::Adam optimizer({w});
  CHECK(refuses<ValueError>([&] { optimizer.add_group({variable({1}), w}, {}); }, {"twice"}));
  CHECK(optimizer.groups() == 1);
  CHECK_FALSE(optimizer.state_dict().contains("state.1.step"));
}

TEST_CASE("an optimizer's step makes a graph that saved the parameter stale") {
  const Tensor w = zeros_with_grad(ones({2}));
  const Tensor loss = sum(w * w);
  optim::Adam({w}).step();
  CHECK(refuses<TapeError>([&] { loss.backward(); }, {"Mul"}));
}

TEST_CASE("optimizer steps give the same bits on any number of threads") {
  CHECK(same_on_any_threads([] {
    Trainables results;
    for (const char* name : {"nesterov", "adamw", "rmsprop_options", "adagrad"}) {
      results.push_back(zeros_with_grad(rand({140'003})));
      optim::clip_grad_norm({results.back()}, 1);
      elementwise_optimizers().at(name)({results.back()})->step();
    }
    return results;
  }));
}

TEST_CASE("centered RMSprop stays finite under a steady gradient") {
  const Tensor w = zeros_with_grad(rand({64}));
  optim::RMSprop optimizer({w}, {.alpha = 0.7, .centered = true});
  for (int step = 0; step < 200; ++step) optimizer.step();
  CHECK(all(isfinite(w)).item<bool>());
}

TEST_CASE("L-BFGS finds the floor of Rosenbrock's valley") {
  const Tensor x = tensor(-1.2, DType::f64).set_requires_grad();
  const Tensor y = tensor(1, DType::f64).set_requires_grad();
  optim::LBFGS optimizer({x, y}, {.max_iter = 100, .line_search = optim::LineSearch::strong_wolfe});
  const NoGrad no_grad;  // the closure is recorded all the same
  const Tensor first =
      optimizer.step(closure_of([&] { return square(1 - x) + 100 * square(y - x * x); }));
  CHECK(near(first, tensor(24.2, DType::f64)));
  CHECK(near(stack({x, y}), ones({2}, DType::f64), 1e-4));
}

TEST_CASE("the line search backs away from where the loss is NaN") {
  const Tensor x = tensor({3}, DType::f64).set_requires_grad();
  make_wolfe(100, 20, 200)({x})->step(closure_of([&] { return sum(x - log(x)); }));
  CHECK(near(x, ones({1}, DType::f64), 1e-3));
}

TEST_CASE("L-BFGS refuses a closure that is missing or incomplete, and undoes a failed step") {
  Tensor x = tensor({3, 4}).set_requires_grad();
  optim::LBFGS optimizer({x});
  CHECK(refuses<ValueError>([&] { optimizer.step(); }, {"LBFGS", "closure"}));
  CHECK(refuses<TapeError>([&] { optimizer.step([&] { return sum(x); }); }, {"backward()"}));
  CHECK(refuses<ShapeError>([&] { optimizer.step([&] { return x; }); }, {"one element"}));
  int calls = 0;
  const auto failing = closure_of([&] { return ++calls < 3 ? sum(pow(x, 4)) : x + zeros({3}); });
  CHECK(refuses<ShapeError>([&] { optimizer.step(failing); }, {"broadcast"}));
  CHECK(same(x, tensor({3, 4})));
  CHECK(optimizer.steps() == 0);
}

TEST_CASE("a user's optimizer needs only an update rule") {
  class Signum : public optim::Optimizer {
   public:
    explicit Signum(Trainables parameters) : Optimizer("Signum") {
      add_parameters(std::move(parameters), 0.5, {"total"});
    }

   private:
    void update(const Update& update) override {
      update.state[0] += update.grad;
      update.parameter -= update.lr * sign(update.state[0]);
    }
  };

  const Tensor w = zeros_with_grad(tensor({3, -2}));
  Signum optimizer({w});
  optimizer.step();
  optimizer.step();
  CHECK(same(w, tensor({-1, 1})));
  CHECK(same(optimizer.state_dict().at("state.0.total"), tensor({6, -4})));
  optimizer.zero_grad();
  CHECK_FALSE(w.grad().defined());
}

TEST_CASE("what a group leaves out is as in group 0") {
  const Tensor a = variable({1}), b = clone(a.detach()).set_requires_grad();
  const auto check = [&](auto&& optimizer) {
    optimizer.add_group({b}, {});
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      sum(square(a) + square(b)).backward();
      optimizer.step();
    }
    CHECK(same(a, b));
  };
  check(optim::SGD({a}, {.lr = 0.1, .momentum = 0.5, .weight_decay = 0.1, .nesterov = true}));
  check(optim::Adam({a}, {.lr = 0.1, .beta1 = 0.5, .eps = 0.1, .amsgrad = true}));
  check(optim::RMSprop({a}, {.alpha = 0.5, .momentum = 0.5, .centered = true}));
  check(optim::Adagrad({a}, {.lr_decay = 0.5, .initial_accumulator_value = 2}));

  optim::AdamW adam({a}, {.lr = 3e-4});
  adam.add_group({b}, {.weight_decay = 0});
  adam.add_group({variable({1})}, optim::AdamWOptions{});
  CHECK(std::pair(adam.lr(1), adam.lr(2)) == std::pair(3e-4, 1e-3));
}
