#pragma once

#include <spool/autograd/tensor.h>
#include <spool/onnx/detail/wire/external_data.h>
#include <spool/onnx/detail/wire/message.h>

#include <string>
#include <string_view>

namespace spool::detail::onnx {

/// A tensor as a file has it.
struct StoredTensor {
  std::string name;
  Tensor value = {};                  ///< on the CPU; undefined where spool cannot hold it
  std::string_view unsupported = {};  ///< what it holds in that case, such as "strings"
};

/// Refuses data that does not fill the shape exactly, before it allocates anything.
StoredTensor read_stored_tensor(const Message& message, ExternalData& external);

}  // namespace spool::detail::onnx
