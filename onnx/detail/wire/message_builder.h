#pragma once

#include <spool/core/array.h>
#include <spool/core/system/detail/atomic_file.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail::onnx {

/// A protocol buffer's message, put together field by field. It only points to the elements of
/// tensors, so its size is known before any of them is copied.
class MessageBuilder {
 public:
  MessageBuilder& integer(int field, int64_t value);
  MessageBuilder& real(int field, float value);
  MessageBuilder& text(int field, std::string_view value);
  MessageBuilder& message(int field, const MessageBuilder& value);
  /// The values in row-major order, as raw bytes.
  MessageBuilder& elements(int field, const Array& values);

  /// In bytes. Past what a protocol buffer can hold, it is only sure to be that too.
  int64_t size() const { return size_before_tail_ + std::ssize(tail_); }
  void write(AtomicFile& file) const;

 private:
  void begin_bytes(int field, int64_t length);
  void append(const Array& values);

  struct Piece {
    std::string bytes;
    Array values;  ///< follow the bytes
  };
  std::vector<Piece> pieces_;
  std::string tail_;
  int64_t size_before_tail_ = 0;
};

}  // namespace spool::detail::onnx
