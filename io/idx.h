#pragma once

#include <spool/autograd/tensor.h>

#include <string>

namespace spool {

/// Reads a file in MNIST's IDX format, plain or gzipped. int8 and int16 are widened to int32.
/// A file that is missing, cut short, corrupt or longer than its header says throws a FileError.
Tensor load_idx(const std::string& path);

/// Where Debian's package dataset-fashion-mnist puts Zalando's Fashion-MNIST.
inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

struct LabelledImages {
  Tensor pixels;  ///< [count, 28, 28], uint8
  Tensor labels;  ///< [count]
};

/// One part, "train" or "t10k", of a folder with the four files of Fashion-MNIST or of MNIST.
LabelledImages load_fashion_mnist(const std::string& folder, const std::string& part);

}  // namespace spool
