#pragma once

#include <spool/autograd/node.h>

#include <vector>

namespace spool::detail {

/// While it lives, every handle of some tensors stands for other tensors: it has their values, and
/// its gradient goes to them. That turns code which reaches its parameters by itself into a
/// function of them. No other thread may use the tensors meanwhile.
class Substitution {
 public:
  explicit Substitution(const Inputs& tensors) {
    for (const Tensor& tensor : tensors) {
      originals_.push_back({tensor, tensor.array(), tensor.impl().edge, tensor.requires_grad()});
    }
  }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

  ~Substitution() {
    for (auto& [tensor, array, edge, requires_grad] : originals_) {
      become(tensor, std::move(array), std::move(edge), requires_grad);
    }
  }

  /// One stand-in for each tensor, none of them the tensor itself.
  void use(const Inputs& stand_ins) const {
    for (size_t i = 0; i < originals_.size(); ++i) {
      const Tensor& other = stand_ins[i];
      become(originals_[i].tensor, other.array(), edge_to(other), other.requires_grad());
    }
  }

 private:
  struct Original {
    Tensor tensor;
    Array array;
    Edge edge;
    bool requires_grad;
  };

  static void become(const Tensor& tensor, Array array, Edge edge, bool requires_grad) {
    TensorImpl& impl = tensor.impl();
    impl.array = std::move(array);
    impl.edge = std::move(edge);
    impl.requires_grad = requires_grad;
  }

  std::vector<Original> originals_;
};

}  // namespace spool::detail
