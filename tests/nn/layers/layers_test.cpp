#include <cmath>

#include "support/fixtures.h"

TEST_CASE("Linear, Flatten and the activations agree with PyTorch") {
  const auto check = [](const std::string& name, auto activation) {
    INFO(name);
    agrees_with_pytorch(nn::Sequential(nn::Flatten(), nn::Linear(4, 3), std::move(activation),
                                       nn::Linear(3, 2, {.bias = false})),
                        load_fixture("layers", name));
  };
  check("relu", nn::ReLU());
  check("tanh", nn::Tanh());
  check("sigmoid", nn::Sigmoid());
  check("gelu", nn::GELU());
  check("silu", nn::SiLU());
  check("softplus", nn::Softplus());
  check("leaky_relu", nn::LeakyReLU(0.2));
  check("elu", nn::ELU(0.5));
  check("softmax", nn::Softmax(1));
  check("log_softmax", nn::LogSoftmax(1));
}

TEST_CASE("Linear starts uniform within one over the root of its inputs") {
  const nn::Linear layer(100, 200);
  CHECK(max(abs(layer.weight)).item<double>() <= 0.1);
  CHECK(std::abs(stddev(layer.weight).item<double>() - 0.1 / std::sqrt(3)) < 1e-3);
  CHECK(max(abs(layer.bias)).item<double>() > 0.09);
}
