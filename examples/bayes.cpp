// Infers how twenty clinics' rates of visits vary, by Hamiltonian Monte Carlo. The code is that of
// one chain: vmap runs many, and compile fuses them.
#include <spool/train.h>

#include "plot.h"

using namespace spool;
using namespace spool::distributions;

namespace {

constexpr int64_t clinics = 20;

// `place` holds the mean log rate, the logarithm of the spread, and each clinic's log rate.
Tensor log_posterior(const Tensor& place, const Tensor& visits) {
  const Tensor centre = place[0], spread = exp(place[1]), own = place[Slice{2}];
  return Normal(0, 5).log_prob(centre) + Exponential(1).log_prob(spread) + place[1] +
         sum(Normal(centre, spread).log_prob(own)) + sum(Poisson(exp(own)).log_prob(visits));
}

// Ten leapfrog steps. A path that blows up has an energy of NaN, and so is not taken.
Tensor move_chain(const Tensor& start, const Tensor& visits) {
  Tensor height, slope;
  const auto look_at = [&](const Tensor& place) {
    const Tensor leaf = place.detach().set_requires_grad(), here = log_posterior(leaf, visits);
    slope = grad(here, {leaf})[0];
    height = here.detach();
  };
  const Tensor stride = uniform(0.02, 0.08, {});
  Tensor place = start, speed = randn_like(start);
  look_at(place);
  const Tensor energy = dot(speed, speed) / 2 - height;
  for (int i = 0; i < 10; ++i) {
    speed = speed + stride / 2 * slope;
    place = place + stride * speed;
    look_at(place);
    speed = speed + stride / 2 * slope;
  }
  return where(log(rand({})) < energy - (dot(speed, speed) / 2 - height), place, start);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string picture = "bayes.svg";
  int chains = 32;
  const Run run(argc, argv,
                CommandLine("Samples a hierarchical model's posterior, with many chains at once.")
                    .option("--chains", chains, "to run side by side", 2)
                    .option("--picture", picture, "the SVG file to write"));

  const double true_centre = 2, true_spread = 0.5;
  const Tensor visits = Poisson(LogNormal(true_centre, true_spread).sample({clinics})).sample({7});
  const auto move_all =
      run.compile(vmap([&](const Tensor& place) { return move_chain(place, visits); }));

  const Tensor guess = concat({zeros({2}), log(mean(visits, 0) + 0.5)});
  Tensor places = guess + 0.1 * randn({chains, clinics + 2});
  Inputs kept;
  const int64_t steps = std::max<int64_t>(run.steps().value_or(600), 4);
  for (int64_t step = 0; step < steps; ++step) {
    places = move_all(places);
    if (3 * step >= steps) kept.push_back(places);  // the first third warms up
  }

  const Tensor draws = stack(kept), centres = draws[{ellipsis, 0}],
               spreads = exp(draws[{ellipsis, 1}]);
  const auto report = [](const char* name, const Tensor& x, double truth) {
    const Tensor agreement = sqrt(var(x) / mean(var(x, 0)));  // near 1 if the chains have mixed
    fmt::print("{} {:.2f} +- {:.2f} (true {}), R-hat {:.2f}\n", name, mean(x).item<double>(),
               stddev(x).item<double>(), truth, agreement.item<double>());
  };
  report("centre", centres, true_centre);
  report("spread", spreads, true_spread);
  const Tensor grid = linspace(0, 1.5, 100);
  const Tensor density = mean(exp(Normal(reshape(spreads, {-1, 1}), 0.015).log_prob(grid)), 0);
  save_plot(picture, "The spread among the clinics, from 0 to 1.5",
            {{"prior", exp(Exponential(1).log_prob(grid))}, {"posterior", density}});
} catch (const std::exception& error) {
  return report_error(error);
}
