#pragma once

#include <spool/core/base/pinned.h>
#include <spool/core/system/detail/file.h>

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace spool::detail {

/// Replaces a file all at once. Until commit(), the bytes go to a temporary file beside it, so an
/// error, a crash or a full disk leaves the old file whole. Only a descriptor, such as /dev/fd/3,
/// is written in place. Failures throw a FileError.
///
/// A target has one temporary name, and its writer holds a lock on that file. So writers take
/// turns, and each clears away what a killed one left.
class AtomicFile : Pinned {
 public:
  AtomicFile(std::string_view op, std::string path);
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// For a library that writes by itself.
  const Descriptor& descriptor() const { return file_; }
  /// The next bytes go there.
  void seek(int64_t offset);

  /// Returns once the new file is on the disk, under its name.
  void commit();

 private:
  [[noreturn]] void refuse(std::string_view cause) const;
  void check(bool succeeded) const;
  void find_target();
  void copy_access(const struct stat& old) const;
  void create_temporary(mode_t mode);
  bool lock_temporary(const Descriptor& file) const;

  std::string_view op_;
  std::string path_;
  std::filesystem::path target_, temporary_;
  Descriptor file_;
};

}  // namespace spool::detail
