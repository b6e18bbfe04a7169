#include <cmath>

#include "support/testing.h"

namespace {

struct Watched {
  std::vector<double> rates_after(std::span<const double> metrics) {
    std::vector<double> rates;
    for (const double metric : metrics) {
      plateau.step(metric);
      rates.push_back(sgd.lr());
    }
    return rates;
  }

  optim::SGD sgd{{variable({1})}, {.lr = 8}};
  optim::ReduceOnPlateau plateau{sgd, {.factor = 0.5, .patience = 1, .cooldown = 1, .min_lr = 1.5}};
};

const std::vector<double> plateau_metrics = {5, 4, 4, 3.9999, 4, 4, NAN, 3, 3, 3, 3, 3, 3};
const std::vector<double> plateau_rates = {8, 8, 8, 4, 4, 4, 2, 2, 2, 1.5, 1.5, 1.5, 1.5};

}  // namespace

TEST_CASE("the rate is cut after its patience, outside a cooldown, and down to its floor") {
  CHECK(Watched().rates_after(plateau_metrics) == plateau_rates);
}

TEST_CASE("a plateau goes on from a checkpoint at any step") {
  const TemporaryFolder folder;
  for (size_t done = 0; done < plateau_metrics.size(); ++done) {
    Watched first;
    Watched second;
    first.rates_after(std::span(plateau_metrics).first(done));
    nn::Checkpoint().add("sgd", first.sgd).add("plateau", first.plateau).save(folder.path("run"));
    nn::Checkpoint().add("sgd", second.sgd).add("plateau", second.plateau).load(folder.path("run"));
    CHECK(second.rates_after(std::span(plateau_metrics).subspan(done)) ==
          std::vector(plateau_rates.begin() + done, plateau_rates.end()));
  }
}
