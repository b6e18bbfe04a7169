#include "support/devices.h"

namespace {

using OptimizerMaker = std::function<std::unique_ptr<optim::Optimizer>(const std::vector<Tensor>&)>;

template <class Kind>
OptimizerMaker maker_of(auto... options) {
  return [=](const std::vector<Tensor>& parameters) {
    return std::make_unique<Kind>(parameters, options...);
  };
}

nn::Sequential seeded_network() {
  manual_seed(3);
  return nn::Sequential(nn::Linear(5, 8, {.bias = false}), nn::BatchNorm1d(8), nn::Tanh(),
                        nn::Dropout(0.2), nn::Linear(8, 3));
}

// A network with dropout and running statistics, and what trains it, eagerly or compiled.
struct Trainer {
  explicit Trainer(bool compiles, const OptimizerMaker& make = maker_of<optim::Adam>())
      : net(seeded_network()), optimizer(make(net.parameters())), is_compiled(compiles) {
    optimizer->set_schedule(optim::warm_up(4, optim::cosine_decay(50, 0.1)));
  }

  Tensor learn(const Tensor& x, const Tensor& labels) {
    optimizer->zero_grad();
    const Tensor loss = cross_entropy(net(x), labels);
    loss.backward();
    optim::clip_gradients(net.parameters(), 0.5);
    optimizer->step();
    return loss;
  }

  void train(int steps, DType dtype = DType::f32) {
    for (int i = 0; i < steps; ++i) {
      const Tensor x = randn({6, 5}, dtype);
      const Tensor labels = randint(0, 3, {6});
      losses.push_back(cast(is_compiled ? step(x, labels) : learn(x, labels), DType::f32).detach());
    }
  }

  TensorMap state() const {
    TensorMap all = net.state_dict();
    all.merge(optimizer->state_dict());
    return clone(all);
  }

  nn::Sequential net;
  std::unique_ptr<optim::Optimizer> optimizer;
  bool is_compiled;
  std::vector<Tensor> losses;
  Compiled<std::function<Tensor(const Tensor&, const Tensor&)>> step{
      [this](const Tensor& x, const Tensor& labels) { return learn(x, labels); }};
};

bool states_agree(const TensorMap& found, const TensorMap& expected, double tolerance) {
  return std::ranges::equal(found, expected, [&](const auto& a, const auto& b) {
    UNSCOPED_INFO(a.first);
    return a.first == b.first && near(a.second, b.second, tolerance);
  });
}

// Returns the count of replays.
int64_t check_against_eager(const std::function<void(Trainer&)>& script,
                            const OptimizerMaker& make = maker_of<optim::Adam>()) {
  Trainer eager(false, make);
  script(eager);
  Trainer compiled(true, make);
  script(compiled);
  CHECK(near(stack(compiled.losses), stack(eager.losses), 1e-4));
  CHECK(states_agree(compiled.state(), eager.state(), 1e-3));
  return compiled.step.stats().replays;
}

struct SignDescent final : optim::Optimizer {
  explicit SignDescent(const std::vector<Tensor>& parameters) : Optimizer("SignDescent") {
    add_parameters(parameters, 0.01, {});
  }
  void update(const Update& update) override { update.parameter -= update.lr * tanh(update.grad); }
};

}  // namespace

TEST_CASE("a compiled step follows schedules, dropout, clipping and running statistics") {
  const auto script = [](Trainer& trainer) { trainer.train(30); };
  for (const OptimizerMaker& make :
       {maker_of<optim::Adam>(), maker_of<optim::AdamW>(optim::AdamWOptions{.weight_decay = 2}),
        maker_of<optim::SGD>(optim::SGDOptions{.lr = 0.1, .momentum = 0.9}),
        maker_of<optim::RMSprop>(optim::RMSpropOptions{.centered = true}),
        maker_of<optim::Adagrad>(
            optim::AdagradOptions{.lr_decay = 0.1, .initial_accumulator_value = 1})})
    CHECK(check_against_eager(script, make) == 29);
  CHECK(check_against_eager(script, maker_of<SignDescent>()) == 29);
}

TEST_CASE("so does one on a device", "[device]") {
  const UseDevice there(tested_device());
  check_against_eager([](Trainer& trainer) { trainer.train(8); });
}

TEST_CASE("set_lr, modes, freezing, loading and conversion take effect at the next call") {
  CHECK(check_against_eager([](Trainer& trainer) {
          trainer.train(4);
          const TensorMap weights = clone(trainer.net.state_dict());
          const TensorMap moments = clone(trainer.optimizer->state_dict());
          trainer.optimizer->set_lr(0.05);
          trainer.train(4);
          trainer.net.eval();
          trainer.train(4);
          trainer.net.train();
          trainer.train(4);
          trainer.net.parameters()[0].set_requires_grad(false);
          trainer.train(4);
          trainer.net.unfreeze();
          trainer.net.load_state_dict(weights);
          trainer.optimizer->load_state_dict(moments);
          trainer.train(4);
          trainer.net.to(DType::f64);
          trainer.train(4, DType::f64);
        }) >= 14);
}

TEST_CASE("gradients accumulate over batches, with the optimizer's step outside") {
  const auto run = [](bool compiles) {
    Trainer trainer(false);
    const auto add = [&](const Tensor& x, const Tensor& labels) {
      (cross_entropy(trainer.net(x), labels) / 3).backward();
    };
    const auto compiled = compile(add);
    for (int step = 0; step < 6; ++step) {
      trainer.optimizer->zero_grad();
      for (int batch = 0; batch < 3; ++batch) {
        const Tensor x = randn({6, 5});
        const Tensor labels = randint(0, 3, {6});
        compiles ? compiled(x, labels) : add(x, labels);
      }
      trainer.optimizer->step();
    }
    CHECK((!compiles || compiled.stats().replays >= 12));
    return trainer.state();
  };
  CHECK(states_agree(run(true), run(false), 1e-3));
}

TEST_CASE("a bad label leaves parameters, statistics, moments and counts as they were") {
  Trainer trainer(true);
  trainer.train(GENERATE(1, 2, 3));
  const TensorMap before = trainer.state();
  const Tensor x = randn({6, 5});
  const RandomState random = current_generator().state();
  CHECK(refuses<IndexError>([&] { trainer.step(x, full({6}, 7, DType::i64)); },
                            {"cross_entropy", "7"}));
  CHECK(states_agree(trainer.state(), before, 0));
  CHECK(current_generator().state() == random);
  trainer.train(3);
  CHECK(isfinite(trainer.losses.back()).item<bool>());
}

TEST_CASE("on a device it leaves the parameters, and throws at the next wait", "[device]") {
  const UseDevice there(tested_device());
  Trainer trainer(true);
  trainer.train(3);
  const TensorMap before = clone(trainer.net.state_dict());
  CHECK(refuses<IndexError>(
      [&] { trainer.step(randn({6, 5}), full({6}, 7, DType::i64)).item<float>(); },
      {"cross_entropy"}));
  CHECK(states_agree(trainer.net.state_dict(), before, 0));
}

TEST_CASE("a compiled run that is resumed ends on the bits of an unbroken one") {
  const TemporaryFolder folder;
  const auto checkpoint_of = [](Trainer& trainer) {
    nn::Checkpoint checkpoint;
    checkpoint.add("net", trainer.net).add("optimizer", *trainer.optimizer);
    return checkpoint;
  };
  Trainer unbroken(true);
  unbroken.train(9);
  checkpoint_of(unbroken).save(folder.path("run.safetensors"));
  unbroken.train(9);

  Trainer resumed(true);
  checkpoint_of(resumed).load(folder.path("run.safetensors"));
  resumed.train(9);
  CHECK(states_agree(resumed.state(), unbroken.state(), 0));
}

TEST_CASE("a compiled step has the same bits on any number of threads") {
  CHECK(same_on_any_threads([] {
    nn::Sequential net(nn::Linear(40, 300), nn::LayerNorm(300), nn::GELU(), nn::Linear(300, 50));
    optim::Adam adam(net.parameters());
    const auto step = compile([&](const Tensor& x, const Tensor& labels) {
      adam.zero_grad();
      cross_entropy(net(x), labels).backward();
      adam.step();
    });
    for ([[maybe_unused]] const int call : {0, 1, 2}) step(randn({900, 40}), randint(0, 50, {900}));
    return net.parameters();
  }));
}
