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

  Tensor forward(const Tensor& x) override;

 private:
  std::vector<Layer*> layers_;
};

}  // namespace spool::nn
