#pragma once

#include <spool/autograd/tensor.h>

#include <string>

namespace spool {

/// Reads a file in MNIST's IDX format, plain or gzipped. int8 and int16 are widened to int32.
/// A file that is missing, cut short, corrupt or longer than its header says throws a FileError.
Tensor load_idx(const std::string& path);

}  // namespace spool
