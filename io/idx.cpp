#include <spool/io/detail/encoding.h>
#include <spool/io/detail/input_file.h>
#include <spool/io/idx.h>

#include <zlib.h>

#include <array>
#include <limits>
#include <memory>

namespace spool {
namespace {

// zlib reads a plain file as it is.
class IdxStream {
 public:
  explicit IdxStream(const detail::InputFile& file)
      : file_(file), stream_(gzdopen(file.descriptor().duplicate(), "rb")) {
    if (!stream_) file_.refuse("{}", detail::system_cause());
  }

  void read(std::span<std::byte> bytes, std::string_view part) {
    if (read_some(bytes) < bytes.size()) file_.refuse("the file ends inside its {}", part);
  }

  /// One of the header's big-endian numbers.
  int64_t number(int width) {
    std::array<std::byte, 4> bytes{};
    read(std::span(bytes).last(width), "header");
    int64_t value = 0;
    for (const std::byte byte : bytes) value = value << 8 | std::to_integer<int64_t>(byte);
    return value;
  }

  /// Whether it is safe to allocate for so much data. Only unpacking tells a gzip stream's length,
  /// so an ordinary ratio is believed, and a higher one is tried out first.
  bool may_hold(int64_t bytes) {
    const int64_t start = gztell(stream_.get());
    if (gzdirect(stream_.get()) != 0) return bytes <= file_.remaining() - start;
    if (bytes / 8 <= file_.remaining()) return true;
    if (bytes > std::numeric_limits<z_off_t>::max() - start) return false;
    gzseek(stream_.get(), bytes - 1, SEEK_CUR);
    const bool reached = skip_byte();
    gzseek(stream_.get(), start, SEEK_SET);
    return reached;
  }

  /// Trying this at the end also has zlib verify the checksum.
  bool skip_byte() {
    std::byte byte{};
    return read_some({&byte, 1}) == 1;
  }

 private:
  size_t read_some(std::span<std::byte> bytes) {
    const size_t count = gzfread(bytes.data(), 1, bytes.size(), stream_.get());
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status == Z_BUF_ERROR) file_.refuse("the gzip stream is cut short");
    if (status == Z_ERRNO) file_.refuse("{}", detail::system_cause());
    if (status != Z_OK) file_.refuse("the gzip stream is corrupt");
    return count;
  }

  struct Close {
    void operator()(gzFile stream) const { gzclose(stream); }
  };

  const detail::InputFile& file_;
  std::unique_ptr<gzFile_s, Close> stream_;
};

}  // namespace

Tensor load_idx(const std::string& path) try {
  const detail::InputFile file("load_idx", path);
  IdxStream stream(file);
  if (stream.number(2) != 0)
    file.refuse_format("this is no IDX file: it does not start with two zero bytes");
  const auto type = static_cast<int>(stream.number(1));
  const detail::Encoding* encoding = detail::idx_encoding(type);
  if (!encoding) file.refuse("{:#04x} is not one of IDX's element types", type);
  const int64_t rank = stream.number(1);
  if (rank > max_rank) file.refuse("the rank is {}, and the limit is {}", rank, max_rank);

  Shape shape;
  while (shape.rank() < rank) shape.push_back(stream.number(4));
  const std::optional<int64_t> data_bytes = encoding->bytes(shape);
  if (!data_bytes || !stream.may_hold(*data_bytes))
    file.refuse("the header describes the shape {}, which is more than the file can hold", shape);

  const detail::Array values(shape, encoding->dtype);
  detail::read_elements(values, *encoding, std::endian::big,
                        [&](std::span<std::byte> bytes) { stream.read(bytes, "data"); });
  if (stream.skip_byte()) file.refuse("there is more data than the header describes");
  return detail::loaded(values);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_idx");
}

}  // namespace spool
