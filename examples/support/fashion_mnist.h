#pragma once

#include <spool/spool.h>

#include <filesystem>
#include <string>

namespace example {

/// Where Debian's package puts Zalando's Fashion-MNIST.
inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

struct Images {
  spool::Tensor pixels;  ///< [count, 28, 28], uint8
  spool::Tensor labels;  ///< [count]
};

/// `part` is "train" or "t10k". The files may be gzipped or not.
inline Images load_fashion_mnist(const std::string& folder, const std::string& part) {
  const auto load = [&](const std::string& name) {
    const std::string path = folder + "/" + part + "-" + name;
    if (std::filesystem::exists(path + ".gz")) return spool::load_idx(path + ".gz");
    if (std::filesystem::exists(path)) return spool::load_idx(path);
    throw spool::FileError(
        "there is no {:?}.\nOn Debian or Ubuntu, run: sudo apt-get install dataset-fashion-mnist\n"
        "Elsewhere, get the four files from https://github.com/zalandoresearch/fashion-mnist and "
        "pass their folder with --data.",
        path + ".gz");
  };
  Images images{load("images-idx3-ubyte"), load("labels-idx1-ubyte")};
  if (images.labels.rank() != 1 ||
      images.pixels.shape() != spool::Shape{images.labels.size(0), 28, 28}) {
    throw spool::FileError(
        "{:?} has {} images of shape {} and labels of shape {}; they must be [N, 28, 28] and [N]",
        folder, part, images.pixels.shape(), images.labels.shape());
  }
  return images;
}

/// The share of the images that a classifier of pixels in 0 .. 1 gets right, in percent.
inline double accuracy(spool::nn::Layer& net, const Images& images) {
  const spool::NoGrad no_grad;
  double right = 0;
  for (const auto& [pixels, labels] :
       spool::nn::DataLoader({images.pixels, images.labels}, {.batch_size = 500})) {
    right += sum(equal(argmax(net(pixels / 255), 1), labels)).item<double>();
  }
  return 100 * right / static_cast<double>(images.labels.numel());
}

}  // namespace example
