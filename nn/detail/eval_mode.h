#pragma once

#include <spool/nn/module.h>

namespace spool::detail {

/// Puts a model in eval mode, and at its end each of the modules back in its own.
class EvalMode : Pinned {
 public:
  explicit EvalMode(nn::Module& model) {
    for (const auto& [path, module] : model.named_modules())
      modes_.emplace_back(module, module->is_training());
    model.eval();
  }
  ~EvalMode() {
    for (const auto& [module, was_training] : modes_) {
      if (module->is_training() != was_training) module->train(was_training);
    }
  }

 private:
  std::vector<std::pair<nn::Module*, bool>> modes_;  // parents first
};

}  // namespace spool::detail
