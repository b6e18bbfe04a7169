// Trains a 784-256-128-10 network to tell ten kinds of clothing apart.
#include <spool/spool.h>

#include "support/fashion_mnist.h"
#include "support/run.h"

using namespace spool;

int main(int argc, char** argv) try {
  std::string data = example::fashion_mnist_folder;
  int epochs = 5;
  example::Run run(argc, argv,
                   example::CommandLine("Trains a multilayer perceptron on Fashion-MNIST.")
                       .option("--data", data, "the folder with the four IDX files")
                       .option("--epochs", epochs, "passes over the training images"));

  const example::Images train = example::load_fashion_mnist(data, "train");
  const example::Images test = example::load_fashion_mnist(data, "t10k");
  nn::DataLoader loader({train.pixels, train.labels}, {.batch_size = 128, .shuffle = true});

  nn::Sequential net(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                     nn::ReLU(), nn::Linear(128, 10));
  optim::Adam adam(net.parameters(), {.lr = 1e-3});
  const auto step = run.compile([&](const Tensor& pixels, const Tensor& labels) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(net(pixels / 255), labels);
    loss.backward();
    adam.step();
    return loss;
  });

  run.resume(net, adam, loader, epochs);
  while (!run.done()) {
    for (const auto& [pixels, labels] : loader) {
      run.record(step(pixels, labels));
      if (run.done()) break;
    }
  }
  fmt::print("test accuracy {:.1f}%\n", example::accuracy(net, test));
} catch (const std::exception& error) {
  return example::report(error);
}
