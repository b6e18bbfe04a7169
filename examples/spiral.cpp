// Trains a small network to tell three interleaved spirals apart. It needs no data.
#include <spool/train.h>

#include <numbers>

using namespace spool;

namespace {

constexpr int64_t arms = 3;

struct Points {
  Tensor positions;  // [count, 2]
  Tensor labels;     // [count]
};

Points draw_spirals(int64_t count) {
  const Tensor labels = randint(0, arms, {count});
  const Tensor radius = 0.1 + 0.9 * rand({count});
  const Tensor angle = labels * (2 * std::numbers::pi / arms) + 5 * radius + 0.2 * randn({count});
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), labels};
}

void print_map(nn::Layer& net) {
  constexpr int64_t rows = 20;
  constexpr int64_t columns = 48;
  const Tensor x = expand(linspace(-1, 1, columns), {rows, columns});
  const Tensor y = expand(expand_dims(linspace(1, -1, rows), 1), {rows, columns});
  for (const Tensor& row : unbind(argmax(net(stack({x, y}, -1)), -1))) {
    for (const int arm : row.to_vector<int>()) fmt::print("{}", ".o#"[arm]);
    fmt::print("\n");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int epochs = 5;
  Run run(argc, argv,
          CommandLine("Trains a small classifier on three spirals, and draws it.")
              .option("--epochs", epochs, "passes over the training points"));

  const Points train = draw_spirals(6000);
  nn::DataLoader loader({train.positions, train.labels}, {.batch_size = 32, .shuffle = true});
  nn::Sequential net(nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(),
                     nn::Linear(32, arms));
  optim::Adam adam(net.parameters(), {.lr = 1e-2});
  const auto step = run.compile([&](const Tensor& positions, const Tensor& labels) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(net(positions), labels);
    loss.backward();
    adam.step();
    return loss;
  });

  run.resume(net, adam, loader, epochs);
  while (!run.done()) {
    for (const auto& [positions, labels] : loader) {
      run.record(step(positions, labels));
      if (run.done()) break;
    }
  }

  const NoGrad no_grad;
  print_map(net);
  const Points test = draw_spirals(1000);
  const Tensor right = equal(argmax(net(test.positions), 1), test.labels);
  fmt::print("test accuracy {:.1f}%\n", 100 * mean(cast(right, DType::f32)).item<double>());
} catch (const std::exception& error) {
  return report_error(error);
}
