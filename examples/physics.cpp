// Finds two constants of a hot plate from noisy readings of its temperature: how fast heat spreads,
// and how fast it leaves. The simulation is plain C++ that writes into slices, and is
// differentiable.
#include <spool/train.h>

using namespace spool;

namespace {

constexpr int64_t side = 24, ticks = 60, ticks_per_reading = 10;

// Steps u' = spread * laplacian(u) - cooling * u, and gives the plate at each reading.
Tensor simulate(const Tensor& spread, const Tensor& cooling) {
  const Slice inner{1, -1}, before{0, -2}, after{2};
  Tensor u = zeros({side, side});
  u[0] = 1;                              // one edge is held hot, and the others cold
  u[{Slice{12, 18}, Slice{4, 10}}] = 3;  // a hot spot
  Tensor readings = zeros({ticks / ticks_per_reading, side, side});
  for (int64_t tick = 1; tick <= ticks; ++tick) {
    const Tensor middle = u[{inner, inner}];
    const Tensor laplacian = u[{before, inner}] + u[{after, inner}] + u[{inner, before}] +
                             u[{inner, after}] - 4 * middle;
    u[{inner, inner}] += spread * laplacian - cooling * middle;
    if (tick % ticks_per_reading == 0) readings[tick / ticks_per_reading - 1] = u;
  }
  return readings;
}

// The simulation is stable for a spread below a quarter.
struct Constants : nn::Module {
  Tensor logits = parameter("logits", full({2}, -1));
  Tensor spread() const { return 0.24 * sigmoid(logits[0]); }
  Tensor cooling() const { return 0.04 * sigmoid(logits[1]); }
};

}  // namespace

int main(int argc, char** argv) try {
  Run run(argc, argv, CommandLine("Fits the constants of a heat equation to readings."));

  const double true_spread = 0.18, true_cooling = 0.02;
  Tensor readings = simulate(full({}, true_spread), full({}, true_cooling));
  readings += 0.01 * randn_like(readings);

  Constants constants;
  optim::Adam adam(constants.parameters(), {.lr = 0.1});
  const auto step = run.compile([&] {
    const Tensor loss = mse_loss(simulate(constants.spread(), constants.cooling()), readings);
    adam.zero_grad();
    loss.backward();
    adam.step();
    return loss;
  });

  run.resume(constants, adam, run.steps().value_or(200));
  while (!run.done()) run.record(step());

  fmt::print("spread  {:.3f} (true {:.3f})\n", constants.spread().item<double>(), true_spread);
  fmt::print("cooling {:.3f} (true {:.3f})\n", constants.cooling().item<double>(), true_cooling);
} catch (const std::exception& error) {
  return report_error(error);
}
