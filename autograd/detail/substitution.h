#pragma once

#include <spool/autograd/inputs.h>
#include <spool/core/base/pinned.h>

namespace spool::detail {

/// While it lives, every handle of some tensors stands for other tensors: it is a view of them, and
/// its gradient goes to them. That turns code which reaches its parameters by itself into a
/// function of them. No other thread may use the tensors meanwhile.
class Substitution : Pinned {
 public:
  /// The tensors are distinct.
  explicit Substitution(Inputs tensors)
      : tensors_(std::move(tensors)), originals_(tensors_.size()) {}
  ~Substitution();

  /// One stand-in for each tensor. A tensor that its stand-in only repeats is not touched.
  void use(const Inputs& stand_ins);

 private:
  Inputs tensors_, originals_;
};

}  // namespace spool::detail
