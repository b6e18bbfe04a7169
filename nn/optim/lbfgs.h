#pragma once

#include <spool/nn/optim/optimizer.h>

#include <optional>

namespace spool::optim {

enum class LineSearch : uint8_t { none, strong_wolfe };

struct LBFGSOptions {
  double lr = 1;
  int64_t max_iter = 20;                 ///< iterations in one step
  std::optional<int64_t> max_eval = {};  ///< calls of the closure in one step; 1.25 * max_iter
  double tolerance_grad = 1e-7;          ///< a step ends once no gradient is larger
  double tolerance_change = 1e-9;        ///< or once the loss or the parameters change by less
  int64_t history_size = 100;            ///< each entry takes twice the parameters' memory
  LineSearch line_search = LineSearch::none;
};

/// Limited-memory BFGS, for a smooth loss over the whole data set. It has one group.
///
///     lbfgs.step([&] {
///       const Tensor loss = mse_loss(net(x), y);
///       loss.backward();
///       return loss;
///     });
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(std::vector<Tensor> parameters, LBFGSOptions options = {});

  /// Runs up to max_iter iterations, and returns the loss before them. The gradients are cleared
  /// before each call of the closure. If it throws, the parameters are left as they were.
  Tensor step(const Closure& closure) override;
  /// Throws: there is no step without a closure.
  void step() override;

  TensorMap state_dict() const override;
  void load_state_dict(const TensorMap& state) override;

 private:
  /// What has been learnt of the curvature. Its vectors hold the trained parameters end to end.
  struct History {
    struct Entry {
      Tensor move, grad_change;
      double curvature;  ///< their dot product
    };

    /// Learns from the gradient after the last move.
    void observe(const Tensor& grad, size_t limit);
    /// The estimate of -inverse(Hessian) * grad.
    Tensor direction(const Tensor& grad) const;

    std::vector<Tensor> trained;
    std::vector<Entry> entries = {};
    Tensor last_move = {}, last_grad = {};
  };

  void update(const Update& /*update*/) override {}  // step() moves all parameters at once
  History current_history() const;
  Tensor iterate(const Closure& closure, History& history);

  LBFGSOptions options_;
  History history_;
};

}  // namespace spool::optim
