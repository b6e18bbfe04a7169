#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/array.h>
#include <spool/core/base/function_ref.h>

#include <bit>
#include <optional>
#include <span>
#include <string_view>

namespace spool::detail {

static_assert(std::endian::native == std::endian::little, "files are written as memory lies");

/// A type of element that a file may hold, with each format's name for it.
struct Encoding {
  std::string_view safetensors;
  std::string_view npy;
  int idx;  ///< -1 where IDX has none
  int64_t width;
  DType dtype;  ///< holds all its values exactly
  /// Turns the elements at the start of `data` into the dtype's. Null if they are that already.
  void (*widen)(std::byte* data, int64_t count);

  /// The bytes that a shape takes in a file. Nothing for a shape too large for any tensor.
  std::optional<int64_t> bytes(const Shape& shape) const;
};

/// Null where no dtype holds the format's type.
const Encoding* safetensors_encoding(std::string_view name);
const Encoding* npy_encoding(std::string_view name);
const Encoding* idx_encoding(int code);

/// The encoding in which a dtype is saved.
const Encoding& encoding_of(DType dtype);

/// Has `read` put a file's bytes into the dense `array`, and decodes them there, with no copy. If
/// it has another dtype than the encoding, they are converted a piece at a time.
void read_elements(const Array& array, const Encoding& encoding, std::endian order,
                   FunctionRef<void(std::span<std::byte>)> read);

using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// Writes the values in row-major order. A view is copied a piece at a time.
void write_elements(ByteSink write, const Array& array);

/// What was read, on the default device. float64 stays on the CPU where that has none, since a
/// checkpoint holds its rates so.
Tensor loaded(const Array& values, const Lod& lod = {});

}  // namespace spool::detail
