#pragma once

#include <spool/models/detail/json_value.h>
#include <spool/models/pretrained.h>
#include <spool/nn/nn.h>

namespace spool::detail {

/// Builds a model from its folder. An architecture puts each layer at its path in the file, and
/// keeps a reference. finish() then hands the layers the file's tensors.
class Assembly {
 public:
  /// Refuses a "model_type" that is not among the `types`. timm's configs have none, which is "".
  Assembly(std::string_view op, const std::filesystem::path& folder, models::ModelOptions options,
           models::Pretrained& model, std::initializer_list<std::string_view> types);

  const JsonValue& config() const { return config_; }
  /// Whether the file has this key.
  bool has(const std::string& key) const { return state_.contains(key); }
  /// `prefix` if a key starts with it, and otherwise nothing.
  std::string prefix_if_used(const std::string& prefix) const;
  /// A count of layers, which is refused if the file cannot hold so many.
  int64_t count_layers(const JsonValue& count) const;

  template <class M>
  M& put(const std::string& path, M layer) {
    const auto [branch, name] = branch_of(path);
    return branch ? branch->add(name, std::move(layer)) : model_.add(name, std::move(layer));
  }
  /// A layer that follows the model's mode.
  nn::Dropout& dropout(const std::string& path, const JsonValue& p, double usual);
  /// The function that a config names, such as "gelu_new".
  static Tensor (*activation(const JsonValue& name, const std::string& usual))(const Tensor&);

  /// Keeps the file's tensors whose keys have this part as buffers. They have no part in a result.
  void carry_along(std::string_view part);
  void finish();

 private:
  struct Branch : nn::Module {
    using Module::add;
    void keep(const std::string& name, const Tensor& tensor) {
      kept.push_back(buffer(name, tensor));
    }
    std::vector<Tensor> kept;
  };

  std::pair<Branch*, std::string> branch_of(const std::string& path);

  std::string_view op_;
  std::filesystem::path folder_;
  models::Pretrained& model_;
  JsonValue config_;
  TensorMap state_;
  std::map<std::string, Branch*> branches_;
  nn::WithoutWeights without_weights_;
};

}  // namespace spool::detail
