#pragma once

#include <spool/core/dtype.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spool::onnx {

/// One axis of an input or an output, as a file declares it.
struct Axis {
  int64_t size = -1;      ///< -1 where it is free
  std::string name = {};  ///< of a free one, such as "batch"; it may have none

  bool operator==(const Axis&) const = default;
};

/// An input or an output of a model.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<Axis>> axes = {};  ///< none where the file leaves even the rank open

  bool operator==(const Port&) const = default;
};

}  // namespace spool::onnx
