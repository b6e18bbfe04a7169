#include <spool/io/detail/input_file.h>

#include <array>
#include <utility>

namespace spool::detail {
namespace {

// What people hand to a reader by mistake, by the first bytes.
constexpr auto known_files = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"version https://git-lfs",
     "a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`"},
    {"PK\x03\x04",
     "a zip archive. load_npz opens those of numpy.savez. For one from torch.save, save the "
     "tensors with safetensors' save_file"},
    {"\x80\x02\x8a\x0a",
     "a pickle, as an old torch.save writes. Save the tensors with safetensors' save_file"},
    {"\x80\x04\x95", "a pickle. Save the tensors with safetensors' save_file or numpy.save"},
    {"\x93NUMPY", "a NumPy file, which load_npy reads"},
    {"GGUF", "a GGUF file, which spool does not read"},
    {"\x89HDF", "an HDF5 file, which spool does not read"},
    {"<!", "a web page, as a download that failed leaves"},
    {"<html", "a web page, as a download that failed leaves"},
});

}  // namespace

InputFile::InputFile(std::string_view op, std::string path)
    : op_(op), path_(std::move(path)), file_(Descriptor::for_reading(path_)) {
  const auto [kind, size] = file_.status();
  if (kind == Descriptor::Kind::unknown) fail(system_cause());
  if (kind == Descriptor::Kind::directory) fail("this is a directory");
  if (kind == Descriptor::Kind::other) fail("this is not a regular file");
  remaining_ = size;
}

InputFile::InputFile(const InputFile& archive, std::string_view name, int64_t size,
                     std::function<int64_t(std::span<std::byte>)> source)
    : op_(archive.op_),
      path_(archive.path_),
      member_(fmt::format(", member {:?}", name)),
      source_(std::move(source)),
      remaining_(size) {}

void InputFile::fail(const std::string& cause) const {
  throw FileError("{}: {:?}{}: {}", op_, path_, member_, cause);
}

void InputFile::refuse_format(const std::string& cause) const {
  std::string start(32, '\0');
  start.resize(std::max<int64_t>(file_.read_at(0, std::as_writable_bytes(std::span(start))), 0));
  for (const auto& [signature, kind] : known_files) {
    if (start.starts_with(signature) && !kind.ends_with(fmt::format("{} reads", op_)))
      refuse("this is {}", kind);
  }
  // The length of a header has zeros in it, and text has none.
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (start.find('\0') == std::string::npos && first != std::string::npos && start[first] == '{')
    fail(
        "this is JSON text, such as a model's config or its index of shards. load_safetensors "
        "follows the weight_map of an index whose name ends in .json");
  fail(cause);
}

void InputFile::read(std::span<std::byte> bytes, std::string_view part) {
  while (!bytes.empty()) {
    const int64_t count = source_ ? source_(bytes) : file_.read(bytes);
    if (count < 0) fail(system_cause());
    if (count == 0 || count > remaining_) refuse("the file ends inside its {}", part);
    bytes = bytes.subspan(count);
    remaining_ -= count;
  }
}

std::string InputFile::read_rest() {
  std::string rest(remaining_, ' ');
  read(std::as_writable_bytes(std::span(rest)), "data");
  return rest;
}

void InputFile::skip(int64_t bytes) {
  if (file_.skip(bytes) < 0) fail(system_cause());
  remaining_ -= bytes;
}

std::string InputFile::read_header(size_t width, uint64_t limit) {
  uint64_t length = 0;
  read(std::as_writable_bytes(std::span(&length, 1)).first(width), "header");
  if (std::cmp_greater(length, remaining_)) {
    refuse_format(fmt::format(
        "the header claims {} bytes, but only {} follow: the file is cut short, or in another "
        "format",
        length, remaining_));
  }
  if (length > limit)
    refuse_format(fmt::format("the header has {} bytes, and the limit is {}", length, limit));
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
