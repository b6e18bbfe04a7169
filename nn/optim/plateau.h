#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct PlateauOptions {
  bool maximize = false;    ///< whether a larger metric is better
  double factor = 0.1;      ///< on the rates, each time
  int64_t patience = 10;    ///< the steps without a gain that it lets pass
  double threshold = 1e-4;  ///< the least share of the best metric that counts as a gain
  int64_t cooldown = 0;     ///< the steps after a cut that do not count
  double min_lr = 0;
};

/// Cuts an optimizer's rates when a metric stops getting better. The optimizer must stay where it
/// is. A Checkpoint takes this as a part of its own, beside the optimizer.
class ReduceOnPlateau {
 public:
  explicit ReduceOnPlateau(Optimizer& optimizer, PlateauOptions options = {});

  /// Takes the metric, usually once in an epoch. Returns whether it cut a rate. NaN is no gain.
  bool step(double metric);

  TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state);

 private:
  Optimizer* optimizer_;
  PlateauOptions options_;
  double best_;
  int64_t bad_steps_ = 0;
  int64_t cooling_ = 0;
};

}  // namespace spool::optim
