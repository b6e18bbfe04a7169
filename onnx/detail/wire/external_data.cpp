#include <spool/onnx/detail/wire/external_data.h>

#include <algorithm>
#include <charconv>

namespace spool::detail::onnx {

namespace fs = std::filesystem;

ExternalData::ExternalData(const InputFile& model, const fs::path& path) : model_(model) {
  std::error_code error;  // leaves a folder empty
  folders_[0] = fs::canonical(fs::absolute(path, error).parent_path(), error);
  folders_[1] = fs::canonical(path, error).parent_path();
}

fs::path ExternalData::find(const std::string& tensor, const std::string& location) const {
  if (location.empty() || location.find('\0') != std::string::npos)
    model_.refuse("{} has external data, but no usable location for it", tensor);
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..")
    model_.refuse("{} has its data in {:?}, outside the model's folder", tensor, location);

  std::error_code error;
  fs::path found = fs::canonical(folders_[0] / relative, error);
  if (error && !folders_[1].empty()) found = fs::canonical(folders_[1] / relative, error);
  if (error) {
    model_.refuse("{} has its data in {:?}, which has to lie beside the model: {}", tensor,
                  location, error.message());
  }
  const auto holds_it = [&](const fs::path& folder) {
    return !folder.empty() && std::ranges::mismatch(folder, found).in1 == folder.end();
  };
  if (std::ranges::none_of(folders_, holds_it)) {
    model_.refuse("{} has its data in {:?}, a link that leads outside the model's folder", tensor,
                  location);
  }
  if (!fs::is_regular_file(found, error))
    model_.refuse("{} has its data in {:?}, which is not a regular file", tensor, location);
  return found;
}

InputFile ExternalData::open(const std::string& tensor, const ExternalPlace& place, int64_t bytes) {
  const auto number = [&](std::string_view what, const std::string& text, int64_t value) {
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, value);
    if (!text.empty() && (parsed.ptr != end || parsed.ec != std::errc() || value < 0))
      model_.refuse("{} has {:?} for the {} of its data", tensor, text, what);
    return value;
  };
  const int64_t offset = number("offset", place.offset, 0);
  if (const int64_t length = number("length", place.length, bytes); length != bytes)
    model_.refuse("{} takes {} bytes, but its external data has {}", tensor, bytes, length);

  const fs::path path = find(tensor, place.location);
  InputFile file("onnx::load", path.string());
  const int64_t size = file.remaining();
  if (bytes > size - offset) {
    file.refuse_format(
        fmt::format("{} takes {} bytes from offset {} on, but the file has {}: it is cut short",
                    tensor, bytes, offset, size));
  }
  // Tied weights may share their bytes. Without a limit, a small file could fill any memory so.
  constexpr int64_t most_uses = 4;
  bytes_taken_[path] += bytes;
  if (bytes_taken_[path] / most_uses > size) {
    model_.refuse("its tensors take more than {} times the {} bytes of {:?}, which is the limit",
                  most_uses, size, place.location);
  }
  file.skip(offset);
  return file;
}

}  // namespace spool::detail::onnx
