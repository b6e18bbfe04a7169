#pragma once

#include <spool/autograd/node.h>

#include <vector>

namespace spool::detail {

/// While it lives, every handle of some tensors stands for other tensors: it has their values, and
/// its gradient goes to them. That turns code which reaches its parameters by itself into a
/// function of them. No other thread may use the tensors meanwhile.
class Substitution : Pinned {
 public:
  explicit Substitution(const Inputs& tensors) : tensors_(tensors) {
    for (const Tensor& tensor : tensors) {
      const TensorImpl& impl = tensor.impl();
      originals_.push_back({impl.array, impl.edge, impl.requires_grad, impl.substituted});
    }
  }

  ~Substitution() {
    for (size_t i = 0; i < originals_.size(); ++i) {
      if (originals_[i].was_replaced) become(i, std::move(originals_[i]));
    }
  }

  /// One stand-in for each tensor. A tensor that its stand-in only repeats is not touched.
  void use(const Inputs& stand_ins) {
    for (size_t i = 0; i < originals_.size(); ++i) {
      const Tensor& other = stand_ins[i];
      if (are_alike(other, tensors_[i])) continue;
      originals_[i].was_replaced = true;
      become(i, {other.array(), edge_to(other), other.requires_grad(), true});
    }
  }

 private:
  struct Identity {
    Array array;
    Edge edge;
    bool requires_grad;
    bool substituted;
    bool was_replaced = false;
  };

  static bool are_alike(const Tensor& a, const Tensor& b) {
    const Edge first = edge_to(a);
    const Edge second = edge_to(b);
    return &a.array().storage() == &b.array().storage() &&
           a.array().offset() == b.array().offset() && a.shape() == b.shape() &&
           a.array().strides() == b.array().strides() && first.node == second.node &&
           first.leaf == second.leaf && first.output == second.output;
  }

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
