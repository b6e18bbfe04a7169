#pragma once

#include <spool/io/detail/encoding.h>

#include <cstdint>
#include <string_view>

namespace spool::detail::onnx {

/// One of ONNX's types of element.
struct ElementType {
  std::string_view name;
  /// Null where spool cannot hold it. Integers that have no dtype of their own get a wider one.
  const Encoding* encoding = nullptr;
  int field = 0;  ///< of a tensor, which lists the elements unless they are raw bytes
};

/// The type that has this number in a file.
ElementType element_type(int64_t number);

/// The number under which a dtype is saved.
int64_t element_type_number(DType dtype);

}  // namespace spool::detail::onnx
