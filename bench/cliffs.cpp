#include "cliffs.h"

#include <spool/spool.h>

#include <numeric>
#include <random>

#include "stopwatch.h"

namespace bench {
namespace {

using namespace spool;
using Program = std::function<Tensor()>;

struct Cube : Operator {
  std::string_view name() const override { return "Cube"; }
  Tensor forward(Inputs x) override {
    save(x[0]);
    return x[0] * x[0] * x[0];
  }
  Gradients backward(const Tensor& grad) override { return {3 * grad * saved(0) * saved(0)}; }
};

// A step of SGD on a chain of small ops, after which `finish` has its say, with the count of calls.
Program small_step(const std::function<Tensor(const Tensor&, int)>& finish) {
  const Tensor x = randn({8, 4});
  const Tensor w = (1 + randn({4}) / 10).set_requires_grad(), b = zeros({4}).set_requires_grad();
  const auto sgd = std::make_shared<optim::SGD>(std::vector{w, b}, optim::SGDOptions{.lr = 1e-4});
  return [=, calls = 0]() mutable {
    sgd->zero_grad();
    Tensor h = x;
    for (int i = 0; i < 8; ++i) h = tanh(h * w + b);
    Tensor loss = mean(square(finish(h, ++calls)));
    loss.backward();
    sgd->step();
    return loss;
  };
}

Program new_lengths() {
  const Tensor rows = randn({64, 8}), w = randn({8}).set_requires_grad();
  // NOLINTNEXTLINE(cert-msc*): the same lengths in every run
  return [=, random = std::mt19937(1)]() mutable {
    std::vector<int64_t> lengths(8);
    for (int row = 0; row < 64; ++row) ++lengths[random() % lengths.size()];
    const Tensor h = tanh(with_lod(rows, Lod::from_lengths({lengths})) * w);
    return grad(sum(sequence_pool(h * sequence_softmax(h), Pool::sum)), {w})[0];
  };
}

Program adaptive_loop() {
  return [] {
    const Tensor goal = 1 + 100 * rand({8});
    Tensor root = goal;
    while (max(abs(root * root - goal)).item<double>() > 1e-3) root = (root + goal / root) / 2;
    return root;
  };
}

Program lstm_steps() {
  const auto lstm = std::make_shared<nn::LSTM>(512, 512);
  const Tensor x = randn({8, 512});
  return [=] {
    lstm->zero_grad();
    nn::RecurrentResult last{x, {}};
    for (int t = 0; t < 60; ++t) last = lstm->step(last.output, last.state);
    sum(last.output).backward();
    return last.output;
  };
}

Program look_ups() {
  const auto table = std::make_shared<nn::Embedding>(50'000, 64);
  const Tensor ids = randint(0, 50'000, {100, 16});
  return [=] {
    table->zero_grad();
    Tensor total = zeros({});
    for (int t = 0; t < 100; ++t) total = total + sum(tanh((*table)(ids[t])));
    total.backward();
    return sum(table->weight.grad());
  };
}

Program uses_of_a_weight(int count) {
  const Tensor x = randn({8, 32}), w = (randn({32, 32}) / 6).set_requires_grad();
  return [=] {
    Tensor h = x;
    for (int t = 0; t < count; ++t) h = tanh(matmul(h, w));
    return grad(sum(h), {w})[0];
  };
}

Program frozen_weights() {
  const auto net =
      std::make_shared<nn::Sequential>(nn::Linear(1024, 1024), nn::ReLU(), nn::Linear(1024, 1024));
  return [=, x = randn({16, 1024})] {
    const NoGrad untracked;
    return (*net)(x);
  };
}

using ProgramMaker = std::function<Program()>;

Program seeded(const ProgramMaker& make, bool compiled) {
  manual_seed(1);
  return compiled ? Program(compile(make())) : make();
}

// Of spool's own memory, over the first calls and with the model.
double peak_of(const ProgramMaker& make, bool compiled) {
  release_cached_memory();
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  const Program program = seeded(make, compiled);
  for (int call = 0; call < 4; ++call) program();
  return static_cast<double>(memory_use().peak - before) / (1 << 20);
}

}  // namespace

void compare_cliffs(const std::function<bool(const std::string&)>& wanted, double seconds) {
  using X = const Tensor&;
  const auto step = [](Tensor (*finish)(X, int)) { return [=] { return small_step(finish); }; };
  const std::vector<std::pair<std::string, ProgramMaker>> cliffs = {
      {"cliff/number", step([](X h, int call) { return h * (1 + 1e-6 * call); })},
      {"cliff/branches", step([](X h, int call) { return call % 3 == 0 ? sin(h) : relu(h); })},
      {"cliff/item", step([](X h, int) { return max(h).item<double>() > 2 ? h : h * 2; })},
      {"cliff/operator", step([](X h, int) { return record<Cube>({h}); })},
      {"cliff/lengths", new_lengths},
      {"cliff/loop", adaptive_loop},
      {"cliff/lstm_steps", lstm_steps},
      {"cliff/look_ups", look_ups},
      {"cliff/frozen", frozen_weights},
      {"cliff/4000_uses", [] { return uses_of_a_weight(4000); }},
      {"cliff/50000_uses", [] { return uses_of_a_weight(50'000); }}};

  for (const auto& [name, make] : cliffs) {
    if (!wanted(name)) continue;
    constexpr int rounds = 5;
    const Program plain = seeded(make, false), compiled = seeded(make, true);
    // The mean, so that the calls which learn count too.
    const auto time = [&](const Program& program) {
      const std::vector<double> times = time_calls([&] { program(); }, seconds / rounds);
      return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
    };
    std::vector<double> times, ratios;
    for (int round = 0; round < rounds; ++round) {
      times.push_back(time(plain));
      ratios.push_back(time(compiled) / times.back());
    }
    const double first = time([&, &maker = make] { return seeded(maker, true)(); });
    const double peak = peak_of(make, false);
    fmt::print(
        "eager {:>9.1f} us   compiled {:.2f}x   first call {:>4.1f}x   peak {:>6.2f} MiB, compiled "
        "{:.2f}x\n",
        median(times), median(ratios),
        first / time([&, &maker = make] { return seeded(maker, false)(); }), peak,
        peak_of(make, true) / peak);
  }
}

}  // namespace bench
