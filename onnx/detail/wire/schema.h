#pragma once

// The numbers that onnx.proto gives to the fields that spool reads or writes: one struct for each
// of its messages.

#include <cstdint>

namespace spool::detail::onnx::schema {

/// No protocol buffer is longer.
inline constexpr int64_t most_bytes = INT32_MAX;

struct Model {
  enum {
    ir_version = 1,
    producer_name = 2,
    producer_version = 3,
    graph = 7,
    opset_import = 8,
    metadata = 14
  };
};

struct Metadata {
  enum { key = 1, value = 2 };
  /// With an initializer's name after it, its value is "1" or "0".
  static constexpr std::string_view trains = "spool.trains.";
};

struct OperatorSet {
  enum { domain = 1, version = 2 };
};

struct Graph {
  enum { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse_initializer = 15 };
};

struct Node {
  enum { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 };
};

struct Attribute {
  enum { name = 1, f = 2, i = 3, s = 4, t = 5, floats = 7, ints = 8, strings = 9, type = 20 };
};

/// The values of an attribute's `type`.
struct AttributeType {
  enum { f = 1, i, s, t, graph, floats, ints, strings, tensors, graphs, sparse_tensor };
};

struct Tensor {
  enum {
    dims = 1,
    data_type = 2,
    float_data = 4,
    int32_data = 5,
    int64_data = 7,
    name = 8,
    raw_data = 9,
    double_data = 10,
    uint64_data = 11,
    external_data = 13,
    data_location = 14,
  };
};

struct SparseTensor {
  enum { values = 1 };
};

struct StringEntry {
  enum { key = 1, value = 2 };
};

struct ValueInfo {
  enum { name = 1, type = 2 };
};

struct Type {
  enum { tensor = 1, sequence = 4, map = 5, sparse_tensor = 8, optional = 9 };
};

struct TensorType {
  enum { elem_type = 1, shape = 2 };
};

struct TensorShape {
  enum { dim = 1 };
};

struct Dimension {
  enum { dim_value = 1, dim_param = 2 };
};

}  // namespace spool::detail::onnx::schema
