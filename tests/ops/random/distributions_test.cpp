#include <limits>

#include "support/devices.h"

using namespace distributions;

namespace {

constexpr int64_t draw_count = 20000;

// Whether the mean over the first axis is within five standard errors.
bool averages(const Tensor& draws, const Tensor& expected) {
  UNSCOPED_INFO(mean(draws, 0) << " for " << expected);
  return all(abs(mean(draws, 0) - expected) <= 5 * stddev(draws, 0) / std::sqrt(draw_count) + 1e-9)
      .item<bool>();
}

// `make` gives a distribution for a parameter. Its draws have to agree with its density: in the
// mean score, which is 0 unless the support moves, in the entropy, and in that one's gradient.
void check_family(const auto& make, const Tensor& values, bool has_fixed_support = true) {
  const Tensor each =
      clone(broadcast_to(values, values.shape().with_axis(0, draw_count))).set_requires_grad();
  const auto p = make(each);
  const Tensor x = p.rsample(), surprise = -p.log_prob(x);
  if (has_fixed_support)
    CHECK(averages(grad(sum(make(each).log_prob(x.detach())), {each})[0], zeros_like(values)));
  const Tensor one = values.detach().set_requires_grad(), entropy = make(one).entropy();
  CHECK(averages(surprise, entropy));
  CHECK(averages(grad(sum(surprise), {each})[0], grad(sum(entropy), {one})[0]));
  if constexpr (requires { kl_divergence(p, p); }) {
    const auto q = make(1.3 * values);
    CHECK(averages(-surprise - q.log_prob(x), kl_divergence(make(values), q)));
  }
}

}  // namespace

TEST_CASE("draws, their gradients, densities, entropies and divergences agree") {
  using T = const Tensor&;
  const Tensor some = tensor({0.3, 1, 40}, DType::f64);
  check_family([](T a) { return Gamma(a, 2); }, some);
  check_family([](T a) { return Gamma(3, a); }, some);
  check_family([](T a) { return Beta(a, 1.5); }, some);
  check_family([](T a) { return Dirichlet(a); }, some);
  check_family([](T a) { return StudentT(a + 1, a, 2); }, some);
  check_family([](T a) { return Normal(a, a); }, some);
  check_family([](T a) { return LogNormal(a, 0.5); }, some);
  check_family([](T a) { return Laplace(a, a); }, some);
  check_family([](T a) { return Exponential(a); }, some);
  check_family([](T a) { return Uniform(-1, a); }, some, false);
  check_family([](T a) { return MultivariateNormal(sum(a, -1), a); },
               tensor({{1, 9}, {-0.5, 2}}, DType::f64));
}

TEST_CASE("Poisson draws have their probabilities, at small and large rates") {
  const Tensor rates = tensor({0, 0.2, 23, 25, 1e6}, DType::f64),
               x = Poisson(rates).sample({draw_count});
  CHECK(averages(x, rates));
  CHECK(averages(square(x - rates), rates));
  const Tensor counts = tensor({0, 1, 20, 30}, DType::f64), four = rates[Slice{0, 4}];
  CHECK(averages(cast(equal(x[{ellipsis, Slice{0, 4}}], counts), DType::f64),
                 exp(Poisson(four).log_prob(counts))));
  CHECK(averages(Poisson(25).log_prob(x[{ellipsis, 3}]) - Poisson(20).log_prob(x[{ellipsis, 3}]),
                 kl_divergence(Poisson(25), Poisson(20))));
}

TEST_CASE("numbers are parameters, and draws stay inside the support", "[device]") {
  CHECK(Normal(0, 1).sample({3}).dtype() == DType::f32);
  CHECK(near(Normal(0, 0.1).log_prob(full({}, 0.1, DType::f64)),
             full({}, 0.8836465597893728, DType::f64), 1e-14));
  const Beta sharp(1e-3, 1e-3);
  CHECK(all(isfinite(sharp.log_prob(sharp.sample({1000})))).item<bool>());
  const Tensor never = full({2}, -std::numeric_limits<double>::infinity());
  CHECK(same(Gamma(2, 1).log_prob(tensor({-1, 0})), never));
  CHECK(same(Poisson(2).log_prob(tensor({-1, 0.5})), never));
  CHECK(same(Uniform(0, 1).log_prob(tensor({-1, 1})), never));
  check_against_cpu(
      tested_device(),
      [] {
        const Tensor x = Beta(2, rand({5}) + 1).sample();
        return std::vector{x, Beta(2, 3).log_prob(x), Poisson(5 * x).sample(),
                           randint(0, full({}, 7, DType::i64), {4})};
      },
      1000);
}

TEST_CASE("a bad parameter is refused, but under vmap spoils only its own sample") {
  const Tensor scales = tensor({1, -1, 2});
  const auto density = [](const Tensor& s) {
    return Gamma(2, s).log_prob(ones({})) + MultivariateNormal(0, s * eye(2)).log_prob(ones({2}));
  };
  const auto compiled = compile(vmap(density));
  for (int i = 0; i < 3; ++i) CHECK(same(isnan(compiled(scales)), scales < 0));
  const auto surprise = [](const Tensor& logit) {
    const Bernoulli coin(logit);
    const Categorical die(logit + zeros({3}));
    return stack({coin.log_prob(coin.sample()), die.log_prob(die.sample())});
  };
  CHECK(same(all(isnan(vmap(surprise)(log(scales))), 1), scales < 0));
  CHECK(refuses<ValueError>([&] { density(scales[1]); }, {"not", "above 0"}));
  CHECK(refuses<ValueError>([] { Uniform(1, 1); }, {"low"}));
  CHECK(refuses<ValueError>([] { Poisson(-1); }, {"rate"}));
  CHECK(refuses<ShapeError>([] { Beta(ones({2}), ones({3})); }, {"Beta"}));
}
