// Trains a 784-256-128-10 network to tell ten kinds of clothing apart.
#include <spool/train.h>
#ifdef SPOOL_HAS_ONNX  // CMake defines it for a program that links spool::onnx
#include <spool/onnx.h>
#endif

using namespace spool;

// The share of the images that a classifier of pixels in 0 .. 1 gets right, in percent.
double accuracy(nn::Layer& net, const LabelledImages& images) {
  const NoGrad no_grad;
  double right = 0;
  for (const auto& [pixels, labels] :
       nn::DataLoader({images.pixels, images.labels}, {.batch_size = 500}))
    right += sum(equal(argmax(net(pixels / 255), 1), labels)).item<double>();
  return 100 * right / static_cast<double>(images.labels.numel());
}

int main(int argc, char** argv) try {
  std::string data = fashion_mnist_folder;
  int epochs = 5;
  std::string onnx_file, c_file;
  Run run(argc, argv,
          CommandLine("Trains a multilayer perceptron on Fashion-MNIST.")
              .option("--data", data, "the folder with the four IDX files")
              .option("--epochs", epochs, "passes over the training images")
              .option("--onnx", onnx_file, "save the trained network to this file")
              .option("--c", c_file, "save it as a header of plain C, for one image of bytes"));
#ifndef SPOOL_HAS_ONNX
  if (!onnx_file.empty())
    throw ValueError("--onnx needs the component spool::onnx. See docs/installing.md");
#endif

  const LabelledImages train = load_fashion_mnist(data, "train");
  const LabelledImages test = load_fashion_mnist(data, "t10k");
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
  fmt::print("test accuracy {:.1f}%\n", accuracy(net, test));

  if (!c_file.empty()) {
    save_c(c_file, [&](const Inputs& pixels) { return net(pixels[0] / 255); },
           {slice(test.pixels, 0, 0, 1)});
    fmt::print("wrote {:?}\n", c_file);
  }

#ifdef SPOOL_HAS_ONNX
  if (!onnx_file.empty()) {
    onnx::save(onnx_file, net, slice(test.pixels, 0, 0, 2) / 255,
               {.input_names = {"pixels"}, .output_names = {"logits"}});
    fmt::print("wrote {:?}\n", onnx_file);
  }
#endif
} catch (const std::exception& error) {
  return report_error(error);
}
