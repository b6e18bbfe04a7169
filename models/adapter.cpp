// LoRA's updates in PEFT's folder format.
#include <spool/io/safetensors.h>
#include <spool/models/detail/json.h>
#include <spool/models/pretrained.h>
#include <spool/models/text/detail/pattern.h>
#include <spool/nn/nn.h>
#include <spool/ops/ops.h>

#include <cmath>

namespace spool::models {
namespace {

constexpr const char* peft_prefix = "base_model.model.";

// A model's layers by their paths, and PEFT's names for those.
class PeftNames {
 public:
  PeftNames(Pretrained& model, const detail::ModelLayout& layout) : layout_(layout) {
    for (const auto& [path, module] : model.named_modules()) layers_[path] = module;
  }

  std::string theirs(const std::string& path) const {
    const bool is_head = path.starts_with("lm_head") || !path.starts_with(layout_.root);
    return is_head ? path : layout_.peft_root + path.substr(layout_.root.size());
  }
  // Empty if the model has no such layer.
  std::string ours(const std::string& name) const {
    const std::string inner =
        name.starts_with(layout_.peft_root) ? name.substr(layout_.peft_root.size()) : name;
    return layers_.contains(name)                   ? name
           : layers_.contains(layout_.root + inner) ? layout_.root + inner
                                                    : "";
  }

  // PEFT turns the update of an embedding, and leaves it out of a head that shares the table.
  bool is_table(std::string_view op, const std::string& layer) const {
    const auto* table = dynamic_cast<nn::Embedding*>(layers_.at(layer));
    if (table && layout_.task == "CAUSAL_LM" && !layers_.contains("lm_head") &&
        !layer.ends_with("wpe"))
      throw FileError(
          "{}: {:?} is the model's head too, where spool applies its update and PEFT does not", op,
          layer);
    return table != nullptr;
  }
  bool has_inputs_first(const std::string& layer) const {
    const auto* linear = dynamic_cast<nn::Linear*>(layers_.at(layer));
    return linear && linear->has_inputs_first();
  }

 private:
  const detail::ModelLayout& layout_;
  std::map<std::string, nn::Module*> layers_;
};

std::pair<std::string, std::string> last_name_apart(const std::string& path) {
  const size_t dot = path.rfind('.');
  return {dot == std::string::npos ? "" : path.substr(0, dot), path.substr(dot + 1)};
}

// Each variant of LoRA has a setting that is off by default.
void require_plain_lora(const JsonValue& config) {
  constexpr std::string_view known =
      " peft_type peft_version task_type auto_mapping base_model_name_or_path revision "
      "inference_mode r lora_alpha "
      "lora_dropout target_modules exclude_modules fan_in_fan_out bias use_rslora modules_to_save "
      "init_lora_weights "
      "layers_to_transform layers_pattern rank_pattern alpha_pattern megatron_core "
      "qalora_group_size eva_config ";
  config["peft_type"].expect("LORA");
  for (const std::string& key : config.keys()) {
    const nlohmann::json& value = detail::json_of(config[key]);
    if (!value.empty() && value != false && known.find(" " + key + " ") == std::string::npos)
      config[key].refuse_as_not_built();
  }
  // The other ways to start change the model's own weights.
  const nlohmann::json& start = detail::json_of(config["init_lora_weights"]);
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config["init_lora_weights"].refuse_as_not_built();
}

double scale_of(const JsonValue& config, const std::string& name, int64_t rank) {
  const JsonValue patterns = config["alpha_pattern"];
  std::set<double> alphas;
  for (const std::string& pattern : patterns.keys()) {
    if (detail::Pattern(fmt::format(R"((\A|\.)({})\z)", pattern)).is_found_in(name))
      alphas.insert(patterns[pattern].number());
  }
  if (alphas.size() > 1) patterns.refuse(fmt::format("has several values for {:?}", name));
  const double alpha = alphas.empty() ? config["lora_alpha"].number(8) : *alphas.begin();
  return alpha / std::pow(rank, config["use_rslora"].flag(false) ? 0.5 : 1);
}

}  // namespace

void save_adapter(const std::filesystem::path& folder, Pretrained& model) {
  const NoGrad no_grad;
  const PeftNames names(model, model.layout_);
  std::set<std::string> whole(model.layout_.head.begin(), model.layout_.head.end());
  for (const auto& [path, parameter] : model.named_parameters()) {
    if (parameter.requires_grad() && path.find("_lora_") == std::string::npos)
      whole.insert(last_name_apart(path).first);
  }
  TensorMap state;
  nlohmann::json config = {{"peft_type", "LORA"}, {"fan_in_fan_out", false}};
  if (!model.layout_.task.empty()) config["task_type"] = model.layout_.task;
  for (const auto& [path, parameter] : model.state_dict()) {
    if (whole.contains(last_name_apart(path).first) && path.find("_lora_") == std::string::npos)
      state[peft_prefix + names.theirs(path)] = parameter;
  }
  for (const std::string& layer : whole) {  // PEFT itself keeps all of "classifier"
    if (!layer.starts_with("classifier.")) config["modules_to_save"].push_back(names.theirs(layer));
  }
  for (const auto& [path, update] : model.named_modules<nn::LowRank>()) {
    const std::string layer = last_name_apart(path).first, name = names.theirs(layer),
                      key = peft_prefix + name;
    const Tensor weight = model.get_parameter(path);
    if (whole.contains(layer)) {
      state[key + ".weight"] = update->forward(weight);
      continue;
    }
    const int64_t rank = update->a.size(0);
    if (names.is_table("save_adapter", layer)) {
      state[key + ".lora_embedding_A"] = transpose(update->b);
      state[key + ".lora_embedding_B"] = transpose(update->a);
    } else {
      const bool is_kernel = weight.rank() == 4;
      state[key + ".lora_A.weight"] =
          is_kernel ? reshape(update->a, weight.shape().with_size(0, rank)) : update->a;
      state[key + ".lora_B.weight"] = is_kernel ? expand_dims(update->b, {2, 3}) : update->b;
    }
    const double alpha = update->scale.item<double>() * static_cast<double>(rank);
    if (!config.contains("r")) config.update({{"r", rank}, {"lora_alpha", alpha}});
    if (config["r"] != rank) config["rank_pattern"][name] = rank;
    if (config["lora_alpha"] != alpha) config["alpha_pattern"][name] = alpha;
    if (names.has_inputs_first(layer)) config["fan_in_fan_out"] = true;
    config["target_modules"].push_back(name);
  }
  if (!config.contains("r"))
    throw ValueError(
        "save_adapter: the model has no LoRA update on a frozen layer. Call nn::add_lora first.");
  // The weights come first, so a failure there leaves an old adapter whole.
  detail::make_folder("save_adapter", folder);
  save_safetensors(folder / "adapter_model.safetensors", state, {{"format", "pt"}});
  detail::write_file("save_adapter", folder / "adapter_config.json", config.dump(2) + "\n");
}

void load_adapter(const std::filesystem::path& folder, Pretrained& model) try {
  const NoGrad no_grad;
  if (is_regular_file(folder)) return nn::load_lora(model, load_safetensors(folder));
  const JsonValue config("load_adapter", folder / "adapter_config.json");
  require_plain_lora(config);
  const PeftNames names(model, model.layout_);
  const TensorMap own = model.state_dict();
  const UseDevice here(model.parameters().at(0).device());
  const detail::Pattern ending(
      R"(\.(lora_[AB]\.weight|lora_embedding_[AB]|(base_layer\.)?[^.]+)\z)");
  TensorMap updates, whole;
  for (const auto& [key, value] : load_safetensors(folder / "adapter_model.safetensors")) {
    const std::string path =
        key.starts_with(peft_prefix) ? key.substr(std::string_view(peft_prefix).size()) : key;
    const std::string name = ending.replaced(path, ""), kind = path.substr(name.size()),
                      layer = names.ours(name);
    if (layer.empty()) throw ValueError("the model has no layer for {:?}", key);
    if (!kind.starts_with(".lora_")) {
      const auto found = own.find(layer + "." + last_name_apart(path).second);
      if (found == own.end() || found->second.shape() != value.shape())
        throw ValueError(
            "{:?} is {}, and the model has no such tensor. A head needs the labels that it was "
            "trained with.",
            key, value.shape());
      whole[found->first] = value;
      continue;
    }
    const bool is_table = names.is_table("load_adapter", layer),
               is_a = kind.find('A') != std::string::npos;
    if (value.rank() < 2 || value.numel() == 0 || is_table != kind.starts_with(".lora_embedding"))
      throw ValueError("{:?} is {}, and no update for its layer", key, value.shape());
    updates[layer + (is_a != is_table ? ".weight_lora_a" : ".weight_lora_b")] =
        is_table ? transpose(value) : flatten(value, 1);
    if (is_a)
      updates[layer + ".weight_lora_scale"] = full({}, scale_of(config, name, value.size(0)));
  }
  nn::load_lora(model, updates);
  model.load_state_dict(whole, {.strict = false});
  for (const auto& [path, earlier] : model.named_modules<nn::LowRank>()) {
    if (!updates.contains(path + "_lora_b")) earlier->b.assign(0);
  }
  for (auto& [path, parameter] : model.named_parameters()) {
    if (whole.contains(path)) parameter.set_requires_grad();
  }
} catch (const FileError&) {
  throw;
} catch (const Error& error) {
  throw FileError("load_adapter: {:?} does not fit the model: {}", folder.string(), error.what());
}

}  // namespace spool::models
