#include <spool/io/detail/input_file.h>
#include <spool/models/architecture/assembly.h>
#include <spool/models/detail/harmless_keys.h>
#include <spool/ops/ops.h>

#include <fmt/ranges.h>

#include <algorithm>

namespace spool::models {
namespace {

std::filesystem::path config_in(std::string_view op, const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) {
    throw FileError("{}: {:?} is no folder. It takes one with a model's config.json and weights.",
                    op, folder.string());
  }
  return folder / "config.json";
}

std::filesystem::path weights_in(std::string_view op, const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::filesystem::exists(folder / name)) return folder / name;
  }
  throw FileError(
      "{}: {:?} has no model.safetensors and no model.safetensors.index.json. Other formats, such "
      "as "
      "pytorch_model.bin, are not read.",
      op, folder.string());
}

}  // namespace

Assembly::Assembly(std::string_view op, const std::filesystem::path& folder, ModelOptions options,
                   Pretrained& model, std::string_view task, const std::vector<std::string>& types)
    : op_(op), folder_(folder), model_(model), config_(op, config_in(op, folder)) {
  model.layout_.task = task;
  if (detail::arithmetic_dtype(options.weights) != DType::f32)
    throw DTypeError("{}: the weights are to be float32, float16 or bfloat16, not {}", op,
                     options.weights);
  if (std::ranges::count(types, config_["model_type"].text("")) == 0) {
    config_["model_type"].refuse(
        fmt::format("is {:?}, but this takes {}", config_["model_type"].text(""),
                    types.front().empty() ? "timm's ResNets, which have none"
                                          : fmt::format("{}", fmt::join(types, " or "))));
  }
  config_["quantization_config"].expect(nullptr);
  if (!config_["pruned_heads"].keys().empty()) config_["pruned_heads"].refuse_as_not_built();
  state_ = load_safetensors_with(weights_in(op, folder), {.floating = options.weights});
}

std::string Assembly::root(const std::string& prefix) {
  const auto next = state_.lower_bound(prefix);
  bool is_used = next != state_.end() && next->first.starts_with(prefix);
  if (has_new_head_ && !std::exchange(is_used, true)) state_ = rename_prefix(state_, "", prefix);
  model_.layout_.root = is_used ? prefix : "";
  model_.layout_.peft_root = model_.layout_.task == "FEATURE_EXTRACTION" ? "" : prefix;
  return model_.layout_.root;
}

int64_t Assembly::count_layers(const JsonValue& count) const {
  if (count.integer() > std::ssize(state_))
    count.refuse(
        fmt::format("is {}, but the weights are only {} tensors", count.integer(), state_.size()));
  return count.integer();
}

std::pair<Assembly::Branch*, std::string> Assembly::branch_of(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos) return {nullptr, path};
  const std::string parent = path.substr(0, dot);
  if (!branches_.contains(parent)) branches_.emplace(parent, &put(parent, Branch()));
  return {branches_.at(parent), path.substr(dot + 1)};
}

nn::Dropout& Assembly::dropout(const std::string& path, const JsonValue& p, double usual) {
  if (!(p.number(usual) >= 0 && p.number(usual) <= 1)) p.refuse("must be in 0 .. 1");
  return put(path, nn::Dropout(p.number(usual)));
}

Tensor (*Assembly::activation(const JsonValue& name, const std::string& usual))(const Tensor&) {
  const std::string text = name.text(usual);
  if (text == "gelu") return gelu;
  if (text == "gelu_new" || text == "gelu_pytorch_tanh" || text == "gelu_fast") return gelu_tanh;
  if (text == "relu") return relu;
  if (text == "silu" || text == "swish") return silu;
  name.refuse_as_not_built();
}

nn::Linear& Assembly::head_layer(const std::string& path, int64_t in, int64_t out, bool is_last) {
  if (has_new_head_ && (is_last || !has(path + ".weight"))) {
    state_[path + ".weight"] = randn({out, in}) * config_["initializer_range"].number(0.02);
    state_[path + ".bias"] = zeros({out});
  }
  model_.layout_.head.push_back(path);
  return put(path, nn::Linear(in, out));
}

// A new head takes the place of the file's.
void Assembly::take_carried() {
  constexpr int most_levels = 32;
  const TensorMap taken = model_.state_dict();
  std::erase_if(state_, [&](const auto& entry) {
    const std::string& key = entry.first;
    const auto is_part = [&](const std::string& part) {
      return ("." + key + ".").find("." + part + ".") != std::string::npos;
    };
    if (taken.contains(key) || std::ranges::none_of(carried_, is_part) ||
        std::ranges::count(key, '.') > most_levels)
      return false;
    if (has_new_head_) return true;
    if (const auto [branch, name] = branch_of(key); branch) branch->keep(name, entry.second);
    return false;
  });
}

void Assembly::keep_file(const std::string& name, const std::optional<std::string>& text) {
  if (text || exists(folder_ / name))
    model_.files_[name] = text ? *text : detail::InputFile(op_, folder_ / name).read_rest();
}

void Assembly::finish() {
  config_["is_encoder_decoder"].expect(false);
  config_.refuse_unread(
      fmt::format("{}{}{}{}", detail::harmless::in_config, detail::harmless::of_generation,
                  detail::harmless::in_generation, detail::harmless::in_preparation));
  take_carried();
  try {
    model_.load_state_dict(state_, {.take_over = true});
  } catch (const ValueError& error) {
    throw FileError("{}: the weights in {:?} do not fit its config.json. {}", op_, folder_.string(),
                    error.what());
  }
  model_.eval();
  for (const auto& [key, tensor] : model_.state_dict()) model_.keys_.push_back(key);
  for (const char* name :
       {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
        "special_tokens_map.json", "added_tokens.json", "vocab.txt", "chat_template.jinja"})
    keep_file(name);
}

}  // namespace spool::models
