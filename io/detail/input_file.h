#pragma once

#include <spool/core/base/error.h>
#include <spool/core/system/detail/file.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace spool::detail {

/// A regular file, read from start to end. Its size is known, so that a reader can check what a
/// header claims before it allocates anything.
class InputFile {
 public:
  InputFile(std::string_view op, std::string path);
  /// A member of an archive. `source` fills some of the bytes, and returns their count.
  InputFile(const InputFile& archive, std::string_view name, int64_t size,
            std::function<int64_t(std::span<std::byte>)> source);

  /// Throws a FileError that names the op, the file and the cause.
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... arguments) const {
    fail(format_message(cause, fmt::make_format_args(arguments...)));
  }

  /// The same for a file that does not start as its format does. Where it starts like another kind
  /// of file, the message says which instead.
  [[noreturn]] void refuse_format(const std::string& cause) const;

  const Descriptor& descriptor() const { return file_; }
  int64_t remaining() const { return remaining_; }

  /// Fills `bytes`, or refuses a file that ends inside this `part`.
  void read(std::span<std::byte> bytes, std::string_view part);

  void skip(int64_t bytes);
  std::string read_rest();

  /// Reads a little-endian length of `width` bytes, and then a header of that length.
  std::string read_header(size_t width, uint64_t limit);

  /// Refuses a file in which not exactly so many bytes of data remain.
  void expect_data(int64_t bytes) const;

 private:
  [[noreturn]] void fail(const std::string& cause) const;

  std::string_view op_;
  std::string path_;
  Descriptor file_;
  std::string member_;  // for messages
  std::function<int64_t(std::span<std::byte>)> source_;
  int64_t remaining_ = 0;
};

}  // namespace spool::detail
