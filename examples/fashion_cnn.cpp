// Trains a small convolutional network to tell ten kinds of clothing apart.
#include <spool/spool.h>

#include "support/command_line.h"
#include "support/fashion_mnist.h"
#include "support/progress.h"

using namespace spool;

int main(int argc, char** argv) try {
  std::string data = example::fashion_mnist_folder;
  int epochs = 5;
  int64_t steps = 0;
  uint64_t seed = 0;
  int threads = num_threads();
  example::CommandLine("Trains a convolutional network on Fashion-MNIST.")
      .option("--data", data, "the folder with the four IDX files")
      .option("--epochs", epochs, "passes over the training images")
      .option("--steps", steps, "unless 0, train and test on only this many batches")
      .option("--seed", seed, "for the weights and the shuffling")
      .option("--threads", threads, "the result is the same for any count", 1)
      .parse(argc, argv);
  set_num_threads(threads);
  manual_seed(seed);
  fmt::print("{}\n", describe_backend());

  constexpr int64_t batch_size = 64;
  const auto load = [&](const std::string& part) {
    const auto [pixels, labels] = example::load_fashion_mnist(data, part);
    const int64_t all = labels.size(0);
    const int64_t count = steps == 0 ? all : std::min(steps, all) * batch_size;
    return example::Images{expand_dims(slice(pixels, 0, 0, count), 1), slice(labels, 0, 0, count)};
  };
  const example::Images train = load("train");
  const example::Images test = load("t10k");
  nn::DataLoader loader({train.pixels, train.labels}, {.batch_size = batch_size, .shuffle = true});

  nn::Sequential net(nn::Conv2d(1, 16, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(16, 32, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Flatten(), nn::Linear(32 * 7 * 7, 10));
  optim::Adam adam(net.parameters(), {.lr = 1e-3});

  int64_t step = 0;
  const auto done = [&] { return steps > 0 && step == steps; };
  for (int epoch = 1; epoch <= epochs && !done(); ++epoch) {
    example::Progress progress(fmt::format("epoch {}/{}", epoch, epochs), loader.size());
    for (const auto& [pixels, labels] : loader) {
      adam.zero_grad();
      const Tensor loss = cross_entropy(net(pixels / 255), labels);
      loss.backward();
      adam.step();
      progress.step(loss.item<double>());
      ++step;
      if (done()) break;
    }
    progress.finish();
  }
  fmt::print("test accuracy {:.1f}%\n", example::accuracy(net, test));
} catch (const std::exception& error) {
  return example::report(error);
}
