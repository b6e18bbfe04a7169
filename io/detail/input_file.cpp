#include <spool/io/detail/input_file.h>

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

namespace spool::detail {

InputFile::InputFile(std::string_view op, std::string path)
    : op_(op),
      path_(std::move(path)),
      // Opening a pipe would otherwise wait for a writer.
      file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) fail(system_cause());
  if (S_ISDIR(status.st_mode)) fail("this is a directory");
  if (!S_ISREG(status.st_mode)) fail("this is not a regular file");
  remaining_ = status.st_size;
}

void InputFile::fail(const std::string& cause) const {
  throw FileError("{}: {:?}: {}", op_, path_, cause);
}

void InputFile::read(std::span<std::byte> bytes, std::string_view part) {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::read(file_.get(), bytes.data(), bytes.size()); });
    if (count < 0) fail(system_cause());
    if (count == 0 || count > remaining_) refuse("the file ends inside its {}", part);
    bytes = bytes.subspan(count);
    remaining_ -= count;
  }
}

std::string InputFile::read_header(size_t width, uint64_t limit) {
  uint64_t length = 0;
  read(std::as_writable_bytes(std::span(&length, 1)).first(width), "header");
  if (std::cmp_greater(length, remaining_)) {
    refuse(
        "the header claims {} bytes, but only {} follow: the file is cut short, or in another "
        "format",
        length, remaining_);
  }
  if (length > limit) refuse("the header has {} bytes, and the limit is {}", length, limit);
  std::string header(length, ' ');
  read(std::as_writable_bytes(std::span(header)), "header");
  return header;
}

void InputFile::expect_data(int64_t bytes) const {
  if (bytes == remaining_) return;
  refuse("the header describes {} bytes of data, but the file holds {}: it is {}", bytes,
         remaining_, bytes > remaining_ ? "cut short" : "too long");
}

}  // namespace spool::detail
