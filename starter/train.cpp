// Trains a small network to tell whether a point lies inside a circle.
#include <spool/spool.h>

#include <cstdio>

using namespace spool;

struct Net : nn::Layer {
  nn::Linear& hidden = add("hidden", nn::Linear(2, 32));
  nn::Linear& out = add("out", nn::Linear(32, 2));

  Tensor forward(const Tensor& x) override { return out(relu(hidden(x))); }
};

struct Data {
  Tensor inputs;  // [count, 2]
  Tensor labels;  // [count], class numbers
};

// Put your own data here.
Data draw_points(int64_t count) {
  const Tensor points = 2 * rand({count, 2}) - 1;
  return {points, cast(norm(points, 1) < 0.8, DType::i64)};
}

int main() try {
  fmt::print("spool {}: {}\n", SPOOL_VERSION, describe_backend());
  manual_seed(0);

  const Data train = draw_points(2000);
  nn::DataLoader loader({train.inputs, train.labels}, {.batch_size = 50, .shuffle = true});
  Net net;
  optim::Adam adam(net.parameters(), {.lr = 1e-2});

  for (int epoch = 1; epoch <= 20; ++epoch) {
    double total = 0;
    for (const auto& [inputs, labels] : loader) {
      adam.zero_grad();
      const Tensor loss = cross_entropy(net(inputs), labels);
      loss.backward();
      adam.step();
      total += loss.item<double>();
    }
    fmt::print("epoch {:2}: loss {:.4f}\n", epoch, total / static_cast<double>(loader.size()));
  }

  const NoGrad no_grad;
  const Data test = draw_points(1000);
  const Tensor right = equal(argmax(net(test.inputs), 1), test.labels);
  fmt::print("test accuracy {:.1f}%\n", 100 * mean(cast(right, DType::f32)).item<double>());
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
