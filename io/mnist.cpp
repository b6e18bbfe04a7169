#include <spool/io/idx.h>

#include <filesystem>

namespace spool {

LabelledImages load_fashion_mnist(const std::string& folder, const std::string& part) {
  const auto load = [&](const std::string& name) {
    const std::string path = folder + "/" + part + "-" + name;
    if (std::filesystem::exists(path + ".gz")) return load_idx(path + ".gz");
    if (std::filesystem::exists(path)) return load_idx(path);
    throw FileError(
        "there is no {:?}.\nOn Debian or Ubuntu, run: sudo apt-get install dataset-fashion-mnist\n"
        "Elsewhere, get the four files from https://github.com/zalandoresearch/fashion-mnist and "
        "pass their folder with --data.",
        path + ".gz");
  };
  LabelledImages images{load("images-idx3-ubyte"), load("labels-idx1-ubyte")};
  if (images.labels.rank() != 1 || images.pixels.shape() != Shape{images.labels.size(0), 28, 28}) {
    throw FileError(
        "{:?} has {} images of shape {} and labels of shape {}; they must be [N, 28, 28] and [N]",
        folder, part, images.pixels.shape(), images.labels.shape());
  }
  return images;
}

}  // namespace spool
