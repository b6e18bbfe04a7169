#include <spool/core/base/names.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/layers/linear.h>
#include <spool/nn/lora.h>
#include <spool/ops/binary.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::nn {
namespace {

LowRank low_rank_for(Module& module, const std::string& path, LoraOptions options) {
  bool inputs_first = false;
  for (const auto& [own, linear] : module.named_modules<Linear>())
    inputs_first |=
        linear->has_inputs_first() && (own.empty() ? "weight" : own + ".weight") == path;
  return {module.get_parameter(path).shape(), options, inputs_first};
}

void train_updates_alone(Module& module) {
  module.freeze();
  module.apply<LowRank>([](LowRank& each) { each.unfreeze(); });
}

bool picks_path(const std::string& name, const std::string& path) {
  return ("." + path).ends_with("." + name) || ("." + path).ends_with("." + name + ".weight");
}

}  // namespace

LowRank::LowRank(const Shape& weight, LoraOptions options, bool inputs_first)
    : inputs_first_(inputs_first) {
  detail::check_count("LoRA", "rank", options.rank, 1);
  detail::check_option("LoRA", "alpha", options.alpha);
  if (weight.rank() < 2) throw ShapeError("LoRA: the weight is {}, but needs two axes", weight);
  int64_t out = weight[0];
  int64_t in = weight.without_axis(0).numel();
  if (inputs_first) std::swap(in, out);
  a = parameter("lora_a", (2 * rand({options.rank, in}) - 1) / std::sqrt(std::max<int64_t>(in, 1)));
  b = parameter("lora_b", zeros({out, options.rank}));
  scale = buffer("lora_scale", full({}, options.alpha / static_cast<double>(options.rank)));
}

Tensor LowRank::forward(const Tensor& weight) {
  const Tensor update = matmul(b * scale, a);
  return weight + reshape(inputs_first_ ? transpose(update, 0, 1) : update, weight.shape());
}

Tensor LowRank::added_to_product(const Tensor& x) const { return linear(linear(x, a) * scale, b); }

std::vector<std::string> add_lora(Module& module, const std::vector<std::string>& names,
                                  LoraOptions options) {
  std::vector<std::string> paths;
  std::vector<std::string> layers;
  for (const auto& [path, weight] : module.named_parameters()) {
    if (weight.rank() < 2) continue;
    if (std::ranges::any_of(names, [&](const auto& name) { return picks_path(name, path); }))
      paths.push_back(path);
    const std::string layer = path.substr(0, path.rfind(".weight"));
    layers.push_back(layer.substr(layer.rfind('.') + 1));
  }
  if (names.empty()) throw ValueError("add_lora: the list of names is empty");
  for (const std::string& name : names) {
    if (std::ranges::none_of(paths, [&](const auto& path) { return picks_path(name, path); })) {
      std::ranges::sort(layers);
      layers.erase(std::ranges::unique(layers).begin(), layers.end());
      throw ValueError("add_lora: {:?} picks no weight.{}", name, detail::suggest(name, layers));
    }
  }
  for (const auto& [path, earlier] : module.named_modules<LowRank>()) {
    if (std::ranges::count(paths, path) > 0)
      throw ValueError("add_lora: {:?} has one already", path);
  }

  size_t attached = 0;
  try {
    for (; attached < paths.size(); ++attached)
      module.attach(paths[attached], low_rank_for(module, paths[attached], options));
  } catch (const Error&) {
    while (attached > 0) module.merge(paths[--attached]);  // they are zero so far
    throw;
  }
  train_updates_alone(module);
  return paths;
}

TensorMap lora_state_dict(Module& module) {
  TensorMap state;
  for (const auto& [path, update] : module.named_modules<LowRank>())
    state.merge(rename_prefix(update->state_dict(), "", path + "_"));
  return state;
}

void load_lora(Module& module, const TensorMap& state) {
  constexpr std::string_view first_key = "_lora_a";
  if (state.empty()) throw ValueError("load_lora: the state is empty");
  const TensorMap attached = lora_state_dict(module);
  detail::StateReader reader(state);
  std::vector<std::pair<std::string, LowRank>> missing;
  for (const auto& [key, a] : state) {
    if (!key.ends_with(first_key) || !a.defined() || a.rank() != 2) continue;
    const std::string path = key.substr(0, key.size() - first_key.size());
    const int64_t rank = (attached.contains(key) ? attached.at(key) : a).size(0);
    LowRank update = low_rank_for(module, path, {.rank = rank});
    for (const auto& [own, value] : rename_prefix(update.state_dict(), "", path + "_"))
      reader.tensor(own, value.shape());
    if (!attached.contains(key)) missing.emplace_back(path, std::move(update));
  }
  reader.finish();
  for (auto& [path, update] : missing) module.attach(path, std::move(update));
  module.load_state_dict(state, {.strict = false});
  if (!missing.empty()) train_updates_alone(module);
}

void merge_lora(Module& module) {
  for (const auto& [path, update] : module.named_modules<LowRank>()) module.merge(path);
}

}  // namespace spool::nn
