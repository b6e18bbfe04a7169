// Solves the damped oscillator u'' + 2u' + 26u = 0, with u(0) = 1 and u'(0) = 0, by training a
// network on the equation alone. The loss holds second derivatives, so its gradient is a third.
#include <spool/train.h>

using namespace spool;

namespace {

constexpr double duration = 2;

// Row i of u depends on row i of t alone, so the sum's gradient is every row's derivative.
Tensor derivative(const Tensor& u, const Tensor& t) {
  return grad(sum(u), {t}, {.create_graph = true})[0];
}

Tensor exact(const Tensor& t) { return exp(-t) * (cos(5 * t) + sin(5 * t) / 5); }

struct Solution : nn::Layer {
  nn::Sequential& net = add("net", nn::Sequential(nn::Linear(1, 32), nn::Tanh(), nn::Linear(32, 32),
                                                  nn::Tanh(), nn::Linear(32, 1)));

  // This form meets both initial conditions, whatever the network gives.
  Tensor forward(const Tensor& t) override {
    return 1 + square(tanh(3 * t)) * net(3 * (t - duration / 2));
  }
};

}  // namespace

int main(int argc, char** argv) try {
  Run run(argc, argv, CommandLine("Solves a differential equation with a network."));

  Solution solution;
  const Tensor t = expand_dims(linspace(0, duration, 64), 1).set_requires_grad();
  optim::Adam adam(solution.parameters(), {.lr = 5e-3});
  const auto step = run.compile([&] {
    const Tensor u = solution(t);
    const Tensor velocity = derivative(u, t);
    const Tensor loss = mean(square(derivative(velocity, t) + 2 * velocity + 26 * u));
    adam.zero_grad();
    loss.backward();
    adam.step();
    return loss;
  });

  run.resume(solution, adam, run.steps().value_or(4000));
  while (!run.done()) {
    // The second half settles down at a tenth of the rate.
    if (run.step() == (run.last_step() + 1) / 2) adam.set_lr(5e-4);
    run.record(step());
  }

  const NoGrad no_grad;
  fmt::print("{:>5} {:>9} {:>9}\n", "t", "network", "exact");
  for (const Tensor& at : split(expand_dims(linspace(0, duration, 9), 1), 1)) {
    fmt::print("{:5.2f} {:9.4f} {:9.4f}\n", at.item<double>(), solution(at).item<double>(),
               exact(at).item<double>());
  }
  const Tensor fine = expand_dims(linspace(0, duration, 1001), 1);
  fmt::print("largest error {:.4f}\n", max(abs(solution(fine) - exact(fine))).item<double>());
} catch (const std::exception& error) {
  return report_error(error);
}
