#pragma once

#include <spool/models/architecture/json_value.h>
#include <spool/models/pretrained.h>
#include <spool/nn/nn.h>

namespace spool::models {

/// Builds a model from its folder. An architecture puts each layer at its path in the file, and
/// keeps a reference. The layers then get the file's tensors. A tensor that no layer takes is
/// refused, and so is a key of the config that nothing has looked up.
class Assembly {
 public:
  const JsonValue& config() const { return config_; }
  /// Whether the file has this key.
  bool has(const std::string& key) const { return state_.contains(key); }
  /// Takes what transformers puts before the keys of all but the head, such as "bert.". Returns it
  /// if this model's keys have it, and otherwise nothing. Call it first.
  std::string root(const std::string& prefix);
  /// A count of layers, which is refused if the file cannot hold so many.
  int64_t count_layers(const JsonValue& count) const;

  template <class M>
  M& put(const std::string& path, M layer) {
    const auto [branch, name] = branch_of(path);
    return branch ? branch->add(name, std::move(layer)) : model_.add(name, std::move(layer));
  }
  /// A layer that follows the model's mode.
  nn::Dropout& dropout(const std::string& path, const JsonValue& p, double usual);
  /// A layer of a classifier's head. A new head draws its last layer, and any that the file lacks.
  nn::Linear& head_layer(const std::string& path, int64_t in, int64_t out, bool is_last);
  /// The function that a config names, such as "gelu_new".
  static Tensor (*activation(const JsonValue& name, const std::string& usual))(const Tensor&);

  /// Keeps the file's tensors whose keys have this part, and that no layer takes, as buffers.
  void carry_along(std::string part) { carried_.push_back(std::move(part)); }

  // The rest is for the loaders.
  /// `task` is PEFT's word for it. timm's configs have no "model_type", which is "" among the
  /// `types`.
  Assembly(std::string_view op, const std::filesystem::path& folder, ModelOptions options,
           Pretrained& model, std::string_view task, const std::vector<std::string>& types);
  /// Comes before the architecture is made.
  void begin_new_head() { has_new_head_ = true; }
  void finish();
  /// Has save() write this file too: with the given text, or as the folder has it, if it does.
  void keep_file(const std::string& name, const std::optional<std::string>& text = {});

 private:
  struct Branch : nn::Module {
    using Module::add;
    void keep(const std::string& name, const Tensor& tensor) {
      kept.push_back(buffer(name, tensor));
    }
    std::vector<Tensor> kept;
  };

  std::pair<Branch*, std::string> branch_of(const std::string& path);
  void take_carried();

  std::string_view op_;
  std::filesystem::path folder_;
  Pretrained& model_;
  JsonValue config_;
  TensorMap state_;
  std::map<std::string, Branch*> branches_;
  std::vector<std::string> carried_;
  bool has_new_head_ = false;
  nn::WithoutWeights without_weights_;
};

}  // namespace spool::models
