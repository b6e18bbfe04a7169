#include <spool/io/idx.h>

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <memory>

namespace spool {
namespace {

// zlib reads a plain file as it is.
class IdxFile {
 public:
  explicit IdxFile(const std::string& path) : path_(path) {
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    if (!error) file_.reset(gzopen(path.c_str(), "rb"));
    if (!file_) refuse((error ? error : std::error_code(errno, std::generic_category())).message());
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw FileError("load_idx: {:?}: {}", path_, cause);
  }

  /// Big-endian numbers.
  template <class T>
  void read(std::span<T> numbers, std::string_view part) {
    const std::span<std::byte> bytes = std::as_writable_bytes(numbers);
    if (read_some(bytes) < bytes.size()) refuse(fmt::format("the file ends inside its {}", part));
    if (sizeof(T) == 1 || std::endian::native == std::endian::big) return;
    for (size_t i = 0; i < bytes.size(); i += sizeof(T))
      std::ranges::reverse(bytes.subspan(i, sizeof(T)));
  }

  /// Reading past the end also has zlib verify the checksum.
  void expect_end() {
    std::byte extra{};
    if (read_some({&extra, 1}) > 0) refuse("there is more data than the header describes");
  }

  /// Deflate shrinks data by a factor of 1,032 at most.
  double most_bytes() const {
    return static_cast<double>(size_) * (gzdirect(file_.get()) != 0 ? 1 : 1032);
  }

 private:
  size_t read_some(std::span<std::byte> bytes) {
    const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_BUF_ERROR) refuse("the gzip stream is cut short");
    if (status == Z_ERRNO) refuse(std::generic_category().message(errno));
    if (status != Z_OK) refuse("the gzip stream is corrupt");
    return count;
  }

  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };

  std::string path_;
  uintmax_t size_;
  std::unique_ptr<gzFile_s, Close> file_;
};

template <class Stored, class Held = Stored>
Tensor read_values(IdxFile& file, const Shape& shape) {
  double bytes = sizeof(Stored);
  for (const int64_t size : shape) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  const bool empty = std::ranges::find(shape, 0) != shape.end();
  if (bytes > (empty ? 0x1p60 : file.most_bytes())) {
    file.refuse(fmt::format(
        "the header describes the shape {}, which is more than the file can hold", shape));
  }

  Tensor tensor(detail::Array(shape, dtype_of<Held>));
  const std::span<Held> values = tensor.mutable_data<Held>();
  if constexpr (std::same_as<Stored, Held>) {
    file.read(values, "data");
  } else {
    std::vector<Stored> narrow(values.size());
    file.read(std::span(narrow), "data");
    std::ranges::copy(narrow, values.begin());
  }
  file.expect_end();
  return tensor;
}

}  // namespace

Tensor load_idx(const std::string& path) {
  IdxFile file(path);
  std::array<uint8_t, 4> magic{};
  file.read<uint8_t>(magic, "header");
  const auto [zero, other_zero, type, rank] = magic;
  if (zero != 0 || other_zero != 0)
    file.refuse("this is no IDX file: it does not start with two zero bytes");
  if (rank > max_rank)
    file.refuse(fmt::format("the rank is {}, and the limit is {}", rank, max_rank));

  std::vector<uint32_t> sizes(rank);
  file.read(std::span(sizes), "header");
  switch (type) {
    case 0x08: return read_values<uint8_t>(file, sizes);
    case 0x09: return read_values<int8_t, int32_t>(file, sizes);
    case 0x0B: return read_values<int16_t, int32_t>(file, sizes);
    case 0x0C: return read_values<int32_t>(file, sizes);
    case 0x0D: return read_values<float>(file, sizes);
    case 0x0E: return read_values<double>(file, sizes);
    default: file.refuse(fmt::format("{:#04x} is not one of IDX's element types", type));
  }
}

}  // namespace spool
