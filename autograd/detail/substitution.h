#pragma once

#include <spool/autograd/node.h>

#include <vector>

namespace spool::detail {

/// While it lives, every handle of some tensors stands for other tensors: it has their values, and
/// its gradient goes to them. That turns code which reaches its parameters by itself into a
/// function of them. No other thread may use the tensors meanwhile.
class Substitution {
 public:
  explicit Substitution(const Inputs& tensors) : tensors_(tensors) {
    for (const Tensor& tensor : tensors) {
      const TensorImpl& impl = tensor.impl();
      originals_.push_back({impl.array, impl.edge, impl.requires_grad, impl.substituted});
    }
  }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

  ~Substitution() {
    for (size_t i = 0; i < originals_.size(); ++i) become(i, std::move(originals_[i]));
  }

  /// One stand-in for each tensor.
  void use(const Inputs& stand_ins) const {
    for (size_t i = 0; i < originals_.size(); ++i) {
      const Tensor& other = stand_ins[i];
      if (!other.is_same(tensors_[i]))
        become(i, {other.array(), edge_to(other), other.requires_grad(), true});
    }
  }

 private:
  struct Identity {
    Array array;
    Edge edge;
    bool requires_grad;
    bool substituted;
  };

  void become(size_t index, Identity identity) const {
    TensorImpl& impl = tensors_[index].impl();
    impl.array = std::move(identity.array);
    impl.edge = std::move(identity.edge);
    impl.requires_grad = identity.requires_grad;
    impl.substituted = identity.substituted;
  }

  Inputs tensors_;
  std::vector<Identity> originals_;
};

}  // namespace spool::detail
