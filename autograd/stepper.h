#pragma once

#include <spool/autograd/inputs.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

namespace detail {
class Pass;
}

/// What one Operator's backward did.
struct Step {
  struct Named {
    std::string name;
    Tensor grad;
  };

  std::string op;     ///< "Mul", "Expand", "SequenceExpand", ...
  std::string where;  ///< "train.cpp:42", for what was recorded in DebugMode
  std::vector<Tensor> grad_outputs;
  std::vector<Tensor> grad_inputs;  ///< undefined where none was needed
  std::vector<std::vector<int>>
      reduced_axes;              ///< per input, as broadcast_backward_axes counts them
  std::vector<Tensor> finished;  ///< the leaves whose gradient is now complete
  std::vector<Named> named;      ///< the named tensors, leaves or not, for which it is
  detail::Ref<detail::Node> node;
};

/// y.backward(), one Operator at a time, the latest first. It may be dropped half way.
class Stepper {
 public:
  explicit Stepper(const Tensor& y, const BackwardOptions& options = {});
  Stepper(Stepper&& other) noexcept;
  Stepper& operator=(Stepper&& other) noexcept;
  ~Stepper();

  /// Runs one Operator's backward. Returns nothing once the pass is over.
  std::optional<Step> next();

  // These run on, and return the step at which they stop. For a name that is not ahead they run
  // nothing, and throw a ValueError with the nearest names that are.

  /// Through the next Operator of this name, in which case and underscores do not matter.
  Step run_to_op(std::string_view op);
  /// Until the gradient of a tensor with this name is complete. It is in the step's `named`.
  Step run_to_tensor(std::string_view name);

  /// Runs the rest.
  void finish();

  /// The count of steps that are still to come.
  size_t remaining() const;
  /// Their Operators' names, in order.
  std::vector<std::string> ops_ahead() const;
  /// The names of the tensors whose gradients are not yet complete.
  std::vector<std::string> names_ahead() const;

  detail::Pass& pass() const;

 private:
  std::shared_ptr<detail::Pass> pass_;
};

}  // namespace spool
