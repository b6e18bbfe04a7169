#include <spool/io/detail/atomic_file.h>
#include <spool/io/detail/safetensors_header.h>
#include <spool/io/safetensors.h>

namespace spool {

void save_safetensors(const std::string& path, const TensorMap& tensors, const Metadata& metadata) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined())
      throw ValueError("save_safetensors: cannot write {:?}: {:?} is undefined", path, name);
  }

  // The widest come first, which aligns every tensor for the readers that map the file.
  detail::SafetensorsHeader header{.entries = {}, .metadata = metadata};
  int64_t end = 0;
  for (const int64_t width : {8, 4, 1}) {
    for (const auto& [name, tensor] : tensors) {
      const detail::Encoding& encoding = detail::encoding_of(tensor.dtype());
      if (encoding.width != width) continue;
      const int64_t begin = end;
      const std::optional<int64_t> bytes = encoding.bytes(tensor.shape());
      if (!bytes || __builtin_add_overflow(begin, *bytes, &end)) {
        throw ValueError("save_safetensors: cannot write {:?}: the shape {} of {:?} is too large",
                         path, tensor.shape(), name);
      }
      header.entries.push_back({name, &encoding, tensor.shape(), tensor.lod(), begin, end});
    }
  }
  const std::string start = detail::format_safetensors_header(header, path);

  detail::AtomicFile file("save_safetensors", path);
  file.write(start);
  for (const auto& entry : header.entries)
    detail::write_elements(file, tensors.at(entry.name).array());
  file.commit();
}

TensorMap load_safetensors(const std::string& path) {
  detail::InputFile file("load_safetensors", path);
  detail::SafetensorsHeader header = detail::read_safetensors_header(file);
  if (!header.unreadable.empty()) file.refuse("{}", header.unreadable);
  TensorMap tensors;
  for (detail::SafetensorsEntry& entry : header.entries) {
    const detail::Array values(entry.shape, entry.encoding->dtype);
    detail::read_elements(values, *entry.encoding, std::endian::little,
                          [&](std::span<std::byte> bytes) { file.read(bytes, "data"); });
    tensors.emplace(std::move(entry.name), detail::loaded(values, entry.lod));
  }
  return tensors;
}

Metadata load_safetensors_metadata(const std::string& path) {
  detail::InputFile file("load_safetensors_metadata", path);
  return detail::read_safetensors_header(file).metadata;
}

}  // namespace spool
