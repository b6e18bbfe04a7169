#include <spool/io/detail/input_file.h>
#include <spool/models/detail/assembly.h>
#include <spool/models/detail/harmless_keys.h>

#include <fmt/ranges.h>

#include <algorithm>

namespace spool::detail {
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

Assembly::Assembly(std::string_view op, const std::filesystem::path& folder,
                   models::ModelOptions options, models::Pretrained& model,
                   std::initializer_list<std::string_view> types)
    : op_(op), folder_(folder), model_(model), config_(op, config_in(op, folder)) {
  if (arithmetic_dtype(options.weights) != DType::f32)
    throw DTypeError("{}: the weights are to be float32, float16 or bfloat16, not {}", op,
                     options.weights);
  if (std::ranges::count(types, config_["model_type"].text("")) == 0) {
    config_["model_type"].refuse(
        fmt::format("is {:?}, but this takes {}", config_["model_type"].text(""),
                    types.begin()->empty() ? "timm's ResNets, which have none"
                                           : fmt::format("{}", fmt::join(types, " or "))));
  }
  config_["quantization_config"].expect(nullptr);
  config_["pruned_heads"].expect(nlohmann::json::object());
  state_ = load_safetensors_with(weights_in(op, folder), {.floating = options.weights});
}

std::string Assembly::prefix_if_used(const std::string& prefix) const {
  const auto next = state_.lower_bound(prefix);
  return next != state_.end() && next->first.starts_with(prefix) ? prefix : "";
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

void Assembly::carry_along(std::string_view part) {
  constexpr int most_levels = 32;
  for (const auto& [key, tensor] : state_) {
    if (("." + key + ".").find(fmt::format(".{}.", part)) == std::string::npos ||
        std::ranges::count(key, '.') > most_levels)
      continue;
    const auto [branch, name] = branch_of(key);
    if (branch) branch->keep(name, tensor);
  }
}

void Assembly::finish() {
  config_["is_encoder_decoder"].expect(false);
  config_.refuse_unread(fmt::format("{}{}{}{}", harmless::in_config, harmless::of_generation,
                                    harmless::in_generation, harmless::in_preparation));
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
        "special_tokens_map.json", "chat_template.jinja"}) {
    if (std::filesystem::exists(folder_ / name))
      model_.files_[name] = InputFile(op_, folder_ / name).read_rest();
  }
}

}  // namespace spool::detail
