// Trains a 784-256-128-10 network to tell ten kinds of clothing apart.
#include <spool/spool.h>

#include "support/command_line.h"
#include "support/fashion_mnist.h"
#include "support/progress.h"

using namespace spool;

int main(int argc, char** argv) try {
  std::string data = example::fashion_mnist_folder;
  int epochs = 5;
  uint64_t seed = 0;
  int threads = num_threads();
  example::CommandLine("Trains a multilayer perceptron on Fashion-MNIST.")
      .option("--data", data, "the folder with the four IDX files")
      .option("--epochs", epochs, "passes over the training images")
      .option("--seed", seed, "for the weights and the shuffling")
      .option("--threads", threads, "the result is the same for any count", 1)
      .parse(argc, argv);
  set_num_threads(threads);
  manual_seed(seed);
  fmt::print("{}\n", describe_backend());

  const example::Images train = example::load_fashion_mnist(data, "train");
  const example::Images test = example::load_fashion_mnist(data, "t10k");
  nn::DataLoader loader({train.pixels, train.labels}, {.batch_size = 128, .shuffle = true});

  nn::Sequential net(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                     nn::ReLU(), nn::Linear(128, 10));
  optim::Adam adam(net.parameters(), {.lr = 1e-3});

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    example::Progress progress(fmt::format("epoch {}/{}", epoch, epochs), loader.size());
    for (const auto& [pixels, labels] : loader) {
      adam.zero_grad();
      const Tensor loss = cross_entropy(net(pixels / 255), labels);
      loss.backward();
      adam.step();
      progress.step(loss.item<double>());
    }
    progress.finish();
  }
  fmt::print("test accuracy {:.1f}%\n", example::accuracy(net, test));
} catch (const std::exception& error) {
  return example::report(error);
}
