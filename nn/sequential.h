#pragma once

#include <spool/nn/module.h>

namespace spool::nn {

/// Layers that run one after another. They are named "0", "1" and so on.
class Sequential : public Layer {
 public:
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <std::derived_from<Layer> L>
  L& append(L layer) {
    L& added = add(std::to_string(layers_.size()), std::move(layer));
    layers_.push_back(&added);
    return added;
  }

  size_t size() const { return layers_.size(); }
  Layer& operator[](size_t index);
  /// The layer as its own type, as in `net.at<nn::Linear>(0).weight`. Refuses another type.
  template <std::derived_from<Layer> L>
  L& at(size_t index) {
    return child_as<L>(index, (*this)[index]);
  }
  /// Puts another layer in its place, in this module's mode. An optimizer that was made before
  /// does not know the new parameters.
  template <std::derived_from<Layer> L>
  L& replace(size_t index, L layer) {
    require_layer(index);
    L& added = replace_child(std::to_string(index), std::move(layer));
    layers_[index] = &added;
    return added;
  }

  Tensor forward(const Tensor& x) override;

 private:
  void require_layer(size_t index) const;

  std::vector<Layer*> layers_;
};

}  // namespace spool::nn
