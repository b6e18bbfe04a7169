#include <spool/nn/checkpoint.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/shapes/copies.h>

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>

namespace spool::nn {
namespace {

constexpr const char* checkpoint_version_key = "spool.checkpoint";

constexpr const char* checksum_key = "spool.crc32";

// Of all that the file says, but for this itself.
std::string checksum_of(const TensorMap& tensors, const Metadata& metadata) {
  uLong sum = 0;
  const auto add = [&](const void* bytes, size_t count) {
    if (count > 0) sum = crc32_z(sum, static_cast<const Bytef*>(bytes), count);
  };
  std::string described;
  for (const auto& [key, tensor] : tensors) {
    described += fmt::format("{} {} {}", key, tensor.dtype(), tensor.shape());
    for (const std::vector<int64_t>& level : tensor.lod().offsets())
      add(level.data(), level.size() * sizeof(int64_t));
    const Tensor dense = contiguous(to(tensor.detach(), Device()));
    add(dense.array().reached(detail::Access::read).bytes(),
        dense.numel() * size_of(dense.dtype()));
  }
  for (const auto& [key, text] : metadata) {
    if (key.starts_with("spool.") && key != checksum_key) described += key + text;
  }
  add(described.data(), described.size());
  return fmt::format("{:08x}", sum);
}

void check_checkpoint_version(const std::string& path, const Metadata& metadata) {
  const auto found = metadata.find(checkpoint_version_key);
  if (found == metadata.end()) {
    throw FileError(
        "Checkpoint: {:?} holds tensors, but is no checkpoint: its metadata has no {:?}. For "
        "weights alone, use load_state_dict(load_safetensors(path)).",
        path, checkpoint_version_key);
  }
  const std::string& text = found->second;
  int version = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, version).ptr != end || version < 1)
    throw FileError("Checkpoint: {:?}: {:?} is no format version", path, text);
  if (version > Checkpoint::format_version) {
    throw FileError(
        "Checkpoint: {:?} has format version {}, and this spool reads up to {}. Use a newer spool.",
        path, version, Checkpoint::format_version);
  }
}

// "model.0.weight" is the entry "0.weight" of the part "model". "epoch" is "epoch" of "epoch".
std::map<std::string, TensorMap> read_checkpoint_parts(const std::string& path) {
  const Metadata metadata = load_safetensors_metadata(path);
  check_checkpoint_version(path, metadata);
  const TensorMap all = load_safetensors_with(path, {.keep_16_bits = true});
  if (metadata.contains(checksum_key) && metadata.at(checksum_key) != checksum_of(all, metadata))
    throw FileError("Checkpoint: {:?} is damaged: its values do not fit its checksum", path);
  std::map<std::string, TensorMap> parts;
  for (const auto& [key, tensor] : all) {
    const size_t dot = key.find('.');
    parts[key.substr(0, dot)][dot == std::string::npos ? key : key.substr(dot + 1)] = tensor;
  }
  return parts;
}

}  // namespace

Checkpoint::Checkpoint() { add_generator("random", current_generator); }

Checkpoint& Checkpoint::add(Part part) {
  if (part.name.empty() || part.name.find('.') != std::string::npos) {
    throw ValueError("Checkpoint: {:?} cannot be a name: it must not be empty or have a dot",
                     part.name);
  }
  if (std::ranges::count(parts_, part.name, &Part::name) > 0)
    throw ValueError("Checkpoint: there is a part named {:?} already", part.name);
  parts_.push_back(std::move(part));
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, Batcher& loader) {
  return add({name, name + ".", [&loader] { return loader.state_dict(); },
              [&loader](const TensorMap& state) { loader.load_state_dict(state); },
              [&loader] { return [&loader, before = loader] { loader = before; }; }});
}

Checkpoint& Checkpoint::add(const std::string& name, Generator& generator) {
  return add_generator(name, [&generator]() -> Generator& { return generator; });
}

Checkpoint& Checkpoint::add(const std::string& name, Tensor& tensor) {
  return add_value(
      name, [&tensor] { return tensor.detach(); },
      [&tensor](const Tensor& values) { tensor.assign(values); });
}

Checkpoint& Checkpoint::add_value(const std::string& name, const std::function<Tensor()>& get,
                                  std::function<void(const Tensor&)> set) {
  return add({name, "", [name, get] { return TensorMap{{name, get()}}; },
              [name, get, set = std::move(set)](const TensorMap& state) {
                const Tensor own = get();
                detail::StateReader reader(state);
                const Tensor values = reader.tensor(name, own.shape(), own.dtype());
                reader.finish();
                set(values);
              }});
}

Checkpoint& Checkpoint::add_generator(const std::string& name,
                                      const std::function<Generator&()>& generator) {
  return add({name, name + ".",
              [generator] {
                const auto [seed, counter] = generator().state();
                return TensorMap{{"seed", detail::integer_entry(seed)},
                                 {"counter", detail::integer_entry(counter)}};
              },
              [generator](const TensorMap& state) {
                detail::StateReader reader(state);
                const RandomState saved{reader.bits("seed"), reader.bits("counter")};
                reader.finish();
                generator().set_state(saved);
              }});
}

void Checkpoint::save(const std::string& path) const { write(path, {}); }

TensorMap Checkpoint::entries() const {
  if (parts_.empty()) detail::refuse_moved("Checkpoint");
  TensorMap all;
  for (const Part& part : parts_) {
    for (const auto& [key, tensor] : part.state()) {
      if (!tensor.defined()) throw ValueError("Checkpoint: {:?} is undefined", part.prefix + key);
      all.emplace(part.prefix + key, tensor);
    }
  }
  return all;
}

Checkpoint Checkpoint::of_entries(const TensorMap& entries) {
  Checkpoint fixed;
  fixed.parts_[0] = {"", "", [entries] { return entries; }, {}};
  return fixed;
}

void Checkpoint::write(const std::string& path, Metadata metadata) const {
  const TensorMap all = entries();
  metadata[checkpoint_version_key] = std::to_string(format_version);
  metadata[checksum_key] = checksum_of(all, metadata);
  save_safetensors(path, all, metadata);
}

// A part can only be asked to load, not whether it would. So each is loaded, and on any fault put
// back from a snapshot.
void Checkpoint::load(const std::string& path) {
  if (parts_.empty()) detail::refuse_moved("Checkpoint");
  synchronize();  // while a failed check is pending, a device would skip the writes
  std::map<std::string, TensorMap> saved = read_checkpoint_parts(path);
  std::vector<Undo> undos;
  std::string faults;
  const auto load_part = [&](const Part& part, const TensorMap& state) {
    Undo undo = part.remember ? part.remember()
                              : [&part, before = clone(part.state())] { part.load(before); };
    try {
      part.load(state);
      undos.push_back(std::move(undo));
    } catch (const ValueError& error) {
      faults += state.empty()
                    ? fmt::format("\nThe file has no part {:?}.", part.name)
                    : fmt::format("\nIn {:?}:{}", part.name, detail::StateReader::faults_in(error));
    }
  };

  try {
    undos.reserve(parts_.size());
    for (const Part& part : parts_) {
      load_part(part, saved[part.name]);
      saved.erase(part.name);
    }
    for (const auto& [name, state] : saved)
      faults += fmt::format("\nThe file has a part {:?}, which was not added here.", name);
    if (!faults.empty())
      throw FileError("Checkpoint: {:?} does not fit, and nothing was loaded.{}", path, faults);
  } catch (...) {
    for (; !undos.empty(); undos.pop_back()) undos.back()();
    throw;
  }
}

TensorMap Checkpoint::read(const std::string& path, const std::string& name) {
  const std::map<std::string, TensorMap> parts = read_checkpoint_parts(path);
  if (parts.contains(name)) return parts.at(name);
  std::string names;
  for (const auto& [other, state] : parts) names += fmt::format(" {:?}", other);
  throw FileError("Checkpoint: {:?} has no part {:?}. Its parts are:{}", path, name, names);
}

}  // namespace spool::nn
