#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/safetensors_header.h>
#include <spool/io/detail/shard_index.h>
#include <spool/io/safetensors.h>

#include <algorithm>
#include <array>

namespace spool {
namespace {

// A safetensors file may have any name, and starts with a length that has zeros in it.
bool is_shard_index(const std::string& path) {
  if (!path.ends_with(".json")) return false;
  detail::InputFile file("load_safetensors", path);
  std::array<std::byte, 8> start{};
  const auto some = std::span(start).first(std::min<int64_t>(file.remaining(), start.size()));
  file.read(some, "header");
  return std::ranges::count(some, std::byte()) == 0;
}

TensorMap read_safetensors(const std::string& path, const SafetensorsOptions& options,
                           detail::FunctionRef<bool(const std::string&)> is_wanted) {
  detail::InputFile file("load_safetensors", path);
  detail::SafetensorsHeader header = detail::read_safetensors_header(file);
  std::erase_if(header.entries, [&](const auto& entry) { return !is_wanted(entry.name); });
  for (const detail::SafetensorsEntry& entry : header.entries) {
    if (!entry.encoding) file.refuse("{}", entry.why_unreadable);
  }
  TensorMap tensors;
  for (int64_t place = 0; detail::SafetensorsEntry & entry : header.entries) {
    file.skip(entry.begin - std::exchange(place, entry.end));
    const DType stored = entry.encoding->dtype;
    const DType usual = options.keep_16_bits ? stored : detail::arithmetic_dtype(stored);
    const detail::Array values(entry.shape,
                               is_floating(stored) ? options.floating.value_or(usual) : stored);
    detail::read_elements(values, *entry.encoding, std::endian::little,
                          [&](std::span<std::byte> bytes) { file.read(bytes, "data"); });
    tensors.emplace(std::move(entry.name), detail::loaded(values, entry.lod));
  }
  return tensors;
}

}  // namespace

void save_safetensors(const std::string& path, const TensorMap& tensors) {
  save_safetensors(path, tensors, {});
}

void save_safetensors(const std::string& path, const TensorMap& tensors, const Metadata& metadata) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined())
      throw ValueError("save_safetensors: cannot write {:?}: {:?} is undefined", path, name);
  }

  // The widest come first, which aligns every tensor for the readers that map the file.
  detail::SafetensorsHeader header{.entries = {}, .metadata = metadata};
  int64_t end = 0;
  for (const int64_t width : {8, 4, 2, 1}) {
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
    detail::write_elements([&](auto bytes) { file.write(bytes); }, tensors.at(entry.name).array());
  file.commit();
}

TensorMap load_safetensors(const std::string& path) { return load_safetensors_with(path, {}); }

TensorMap load_safetensors_with(const std::string& path, const SafetensorsOptions& options) try {
  if (options.floating && !is_floating(*options.floating))
    throw DTypeError("load_safetensors: .floating is {}, which is not", *options.floating);
  const auto is_wanted = [&](const std::string& key) {
    return !options.wanted || options.wanted(key);
  };
  if (!is_shard_index(path)) return read_safetensors(path, options, is_wanted);
  TensorMap tensors;
  for (auto& [shard, keys] : detail::read_shard_index(path)) {
    std::erase_if(keys, std::not_fn(is_wanted));
    if (keys.empty()) continue;
    tensors.merge(read_safetensors(shard, options,
                                   [&](const std::string& key) { return keys.erase(key) > 0; }));
    if (!keys.empty()) {
      throw FileError("load_safetensors: {:?} says that {:?} holds {:?}, but it does not", path,
                      shard, *keys.begin());
    }
  }
  return tensors;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_safetensors");
}

Metadata load_safetensors_metadata(const std::string& path) try {
  detail::InputFile file("load_safetensors_metadata", path);
  return detail::read_safetensors_header(file).metadata;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_safetensors");
}

}  // namespace spool
