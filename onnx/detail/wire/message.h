#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/io/detail/input_file.h>

#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace spool::detail::onnx {

using WireType = protozero::pbf_wire_type;

/// The file that messages are read from.
class MessageFile : public InputFile {
 public:
  using InputFile::InputFile;

  /// Two bytes of a file can stand for a hundred in memory. So the reader counts what it keeps, but
  /// for the elements of tensors, and this refuses a file with too much.
  void count_parts(int count = 1);

 private:
  int64_t parts_ = 0;
};

/// A protocol buffer's message, read field by field. A copy goes its own way from where it was.
/// Unlike protozero's reader, it refuses a field whose wire type is not the one asked for.
class Message {
 public:
  Message(MessageFile& file, std::string_view bytes)
      : file_(&file), fields_(bytes.data(), bytes.size()) {}

  MessageFile& file() const { return *file_; }

  /// Goes to the next field, and gives its number, or 0 at the end.
  int next();

  // The value of that field. It can be had once.
  int64_t integer();
  float real();
  std::string_view bytes();
  std::string text() { return std::string(bytes()); }
  Message message() { return {*file_, bytes()}; }
  /// Visits the bits of each number in a repeated field, whether that is packed or not.
  void numbers(WireType type, FunctionRef<void(uint64_t)> visit);

 private:
  void take(WireType type);

  MessageFile* file_;
  protozero::pbf_reader fields_;
  bool untaken_ = false;
};

/// Has `read` go through the one message that a file is, and refuses a file that is none.
void read_message(MessageFile& file, FunctionRef<void(Message)> read);

}  // namespace spool::detail::onnx
