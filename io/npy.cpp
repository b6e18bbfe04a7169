#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/npy_format.h>
#include <spool/io/npy.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace spool {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr uint64_t npy_header_limit = 1 << 20;

struct NpyHeader {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeaderParser {
 public:
  NpyHeaderParser(const detail::InputFile& file, std::string_view text)
      : file_(file), length_(text.size()), rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    items("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !header.descr) {
        if (take("[")) file_.refuse("the dtype is structured, which spool cannot hold");
        header.descr = string();
      } else if (key == "fortran_order" && !header.fortran_order) {
        header.fortran_order = boolean();
      } else if (key == "shape" && !header.shape) {
        header.shape = shape();
      } else {
        file_.refuse("the header's key {:?} is unknown, or appears twice", key);
      }
    });
    skip_spaces();
    if (!rest_.empty()) refuse("its end");
    if (!header.descr) file_.refuse("the header has no descr");
    if (!header.fortran_order) file_.refuse("the header has no fortran_order");
    if (!header.shape) file_.refuse("the header has no shape");
    return header;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    file_.refuse("the header is corrupt: expected {} at its byte {}, but found {:?}", expected,
                 length_ - rest_.size() + 1, rest_.substr(0, 24));
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(fmt::format("{:?}", token));
  }

  void items(std::string_view open, std::string_view close, detail::FunctionRef<void()> item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) refuse("a string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  Shape shape() {
    Shape sizes;
    items("(", ")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse("a size");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2's long
      if (sizes.rank() == max_rank) file_.refuse("the rank is over the limit of {}", max_rank);
      sizes.push_back(size);
    });
    return sizes;
  }

  const detail::InputFile& file_;
  size_t length_;
  std::string_view rest_;
};

std::string read_npy_header(detail::InputFile& file) {
  std::array<char, 8> bytes{};
  file.read(std::as_writable_bytes(std::span(bytes)), "header");
  const std::string_view start(bytes.data(), bytes.size());
  if (start.starts_with("PK")) file.refuse("this is a zip archive, such as an .npz. Use load_npz");
  if (!start.starts_with(npy_magic))
    file.refuse_format("this is no .npy file: it does not start with \\x93NUMPY");
  const auto major = static_cast<uint8_t>(start[6]);
  const auto minor = static_cast<uint8_t>(start[7]);
  if (major < 1 || major > 3 || minor != 0)
    file.refuse("the format's version is {}.{}, and spool reads 1.0 to 3.0", major, minor);
  return file.read_header(major == 1 ? 2 : 4, npy_header_limit);
}

// NumPy's name for a type that no dtype holds.
std::string_view foreign_npy_name(std::string_view code) {
  using Name = std::pair<std::string_view, std::string_view>;
  for (const auto& [prefix, name] : {Name{"u8", "uint64"},
                                     {"f16", "float128"},
                                     {"c32", "complex256"},
                                     {"O", "object"},
                                     {"U", "str"},
                                     {"S", "bytes"},
                                     {"V", "void"},
                                     {"M8", "datetime64"},
                                     {"m8", "timedelta64"}}) {
    if (code.starts_with(prefix)) return name;
  }
  return "unknown";
}

void save_npy_file(const std::string& path, const Tensor& tensor, bool is_complex) {
  detail::AtomicFile file("save_npy", path);
  detail::write_npy("save_npy", path, tensor, is_complex, [&](auto bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace

Tensor detail::read_npy(InputFile& file) {
  const std::string text = read_npy_header(file);
  auto [descr, fortran_order, shape] = NpyHeaderParser(file, text).parse();

  const std::string_view code = descr->substr(descr->find_first_of("<>|=") == 0 ? 1 : 0);
  const bool is_complex = code == "c8" || code == "c16";
  const Encoding* encoding = npy_encoding(!is_complex ? code : code == "c8" ? "f4" : "f8");
  if (is_complex && shape->rank() == max_rank)
    file.refuse("the rank is over the limit of {}", max_rank);
  if (is_complex) shape->push_back(2);
  if (!encoding)
    file.refuse("the dtype is {:?} ({}), which spool cannot hold", *descr, foreign_npy_name(code));
  const std::optional<int64_t> data_bytes = encoding->bytes(*shape);
  if (!data_bytes) file.refuse("the shape {} is too large", *shape);
  file.expect_data(*data_bytes);

  detail::AxisOrder order = detail::row_major_order(shape->rank());
  if (*fortran_order) std::reverse(order.begin(), order.end() - (is_complex ? 1 : 0));
  const detail::Array values(*shape, detail::arithmetic_dtype(encoding->dtype), order);
  detail::read_elements(values, *encoding,
                        descr->starts_with('>') ? std::endian::big : std::endian::little,
                        [&](std::span<std::byte> bytes) { file.read(bytes, "data"); });
  return detail::loaded(values);
}

void detail::write_npy(std::string_view op, const std::string& path, const Tensor& tensor,
                       bool is_complex, ByteSink write) {
  if (!tensor.defined())
    throw ValueError("{}: cannot write {:?}: the tensor is undefined", op, path);
  if (!tensor.lod().empty()) {
    throw LodError(
        "{}: cannot write {:?}: the format has no place for the LoD {}. Use "
        "save_safetensors, or drop the LoD with with_lod(x, {{}}).",
        op, path, tensor.lod());
  }
  if (tensor.dtype() == DType::bf16 ||
      (is_complex && tensor.dtype() == DType::f16))  // which NumPy lacks
    return write_npy(op, path, Tensor(kernels::cast(tensor.array(), DType::f32)), is_complex,
                     write);
  const detail::Encoding& encoding = detail::encoding_of(tensor.dtype());
  if (!encoding.bytes(tensor.shape()))
    throw ValueError("{}: cannot write {:?}: the shape {} is too large", op, path, tensor.shape());

  const Shape shape = is_complex ? tensor.shape().without_axis(-1) : tensor.shape();
  const std::string list = to_string(shape);
  const std::string_view code = !is_complex ? encoding.npy : encoding.width == 4 ? "c8" : "c16";
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   encoding.width == 1 ? '|' : '<', code,
                                   list.substr(1, list.size() - 2), shape.rank() == 1 ? "," : "");
  // Ten bytes come before it, and the data starts at a multiple of 64.
  header.append(63 - (10 + header.size()) % 64, ' ');
  header += '\n';
  const std::array<uint8_t, 4> version_and_length = {1, 0, static_cast<uint8_t>(header.size()),
                                                     static_cast<uint8_t>(header.size() >> 8)};

  write(std::as_bytes(std::span(npy_magic)));
  write(std::as_bytes(std::span(version_and_length)));
  write(std::as_bytes(std::span(header)));
  write_elements(write, tensor.array());
}

Tensor load_npy(const std::string& path) try {
  detail::InputFile file("load_npy", path);
  return detail::read_npy(file);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_npy");
}

void save_npy(const std::string& path, const Tensor& tensor) { save_npy_file(path, tensor, false); }
void save_npy(const std::string& path, const Complex& z) {
  save_npy_file(path, view_as_real(z), true);
}

}  // namespace spool
