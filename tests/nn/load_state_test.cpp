#include <cmath>

#include "support/testing.h"

namespace {

using StateKeys = std::vector<std::string>;

struct LooseModule : nn::Module {
  using Module::buffer, Module::parameter;
};

struct TiedPair : nn::Module {
  nn::Linear& first = add("first", nn::Linear(2, 2));
  nn::Linear& second = add("second", nn::Linear(2, 2));

  TiedPair() { tie(second.weight, first.weight); }
};

}  // namespace

TEST_CASE("a load that is not strict takes what fits, and reports the rest") {
  LooseModule module;
  const Tensor fits = module.parameter("fits", zeros({2}));
  const Tensor other = module.parameter("other", zeros({2}));
  module.buffer("absent", zeros({2}));
  module.buffer("undefined", zeros({2}));
  const TensorMap state = {{"fits", tensor({1, 2}, DType::f64)},
                           {"other", ones({1})},
                           {"undefined", Tensor()},
                           {"extra", ones({2})}};
  const auto [missing, unexpected, misshapen] = module.load_state_dict(state, {.strict = false});
  CHECK(missing == StateKeys{"absent", "undefined"});
  CHECK(unexpected == StateKeys{"extra"});
  CHECK(misshapen == StateKeys{"other"});
  CHECK(same(fits, tensor({1, 2})));
  CHECK(same(other, zeros({2})));
}

TEST_CASE("a load reads the module's own tensors before it writes them") {
  LooseModule module;
  const Tensor a = module.parameter("a", tensor({{1, 2}, {3, 4}}));
  const Tensor b = module.parameter("b", tensor({{5, 6}, {7, 8}}));
  const NoGrad off;
  module.load_state_dict({{"a", b}, {"b", transpose(a, 0, 1)}});
  CHECK(same(a, tensor({{5, 6}, {7, 8}})));
  CHECK(same(b, tensor({{1, 3}, {2, 4}})));
}

TEST_CASE("a load into const memory is refused before anything is written") {
  const std::vector<float> constants = {1, 2};
  LooseModule module;
  Tensor a = module.parameter("a", ones({2}));
  module.buffer("z", borrow(std::span(constants), {2}));
  const Tensor loss = sum(a * a);
  for (const bool strict : {true, false}) {
    CHECK(refuses<ValueError>(
        [&] { module.load_state_dict({{"a", zeros({2})}, {"z", zeros({2})}}, {.strict = strict}); },
        {"nothing was loaded", "\"z\" borrows const memory"}));
  }
  loss.backward();
  CHECK(same(a.grad(), tensor({2, 2})));
}

TEST_CASE("tied weights load from both of their keys or from either, and stay tied") {
  TensorMap state = TiedPair().state_dict();
  const Tensor weight = tensor({{1, NAN}, {INFINITY, 4}});
  state["first.weight"] = weight;
  state["second.weight"] = cast(weight, DType::f64);
  state.erase(GENERATE("neither", "first.weight", "second.weight"));
  TiedPair pair;
  CHECK(pair.load_state_dict(state).missing.empty());
  CHECK(pair.first.weight.is_same(pair.second.weight));
  CHECK(same(pair.first.weight, weight));

  state.erase("first.weight");
  state.erase("second.weight");
  CHECK(pair.load_state_dict(state, {.strict = false}).missing ==
        StateKeys{"first.weight", "second.weight"});
}

TEST_CASE("two values for one tied weight are refused, strict or not") {
  TiedPair pair;
  const TensorMap before = clone(pair.state_dict());
  TensorMap state = clone(TiedPair().state_dict());
  select(state.at(GENERATE("first.weight", "second.weight")), 0, 1).assign(GENERATE(7.0f, NAN));
  for (const bool strict : {true, false}) {
    CHECK(refuses<ValueError>([&] { pair.load_state_dict(state, {.strict = strict}); },
                              {R"("first.weight" and "second.weight" are tied)"}));
  }
  for (const auto& [key, values] : pair.state_dict()) CHECK(same(values, before.at(key)));
}

TEST_CASE("batch norm loads weights that have no num_batches_tracked") {
  nn::Sequential net(nn::BatchNorm1d(2));
  TensorMap state = clone(net.state_dict());
  state.erase("0.num_batches_tracked");
  state["0.running_mean"] = tensor({1, 2});
  CHECK(net.load_state_dict(state).missing.empty());
  CHECK(same(net.state_dict().at("0.running_mean"), tensor({1, 2})));
}
