#pragma once

#include <spool/autograd/inputs.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace spool {

namespace detail {
class Pass;
}

/// The gradients of y by `inputs`, which may be leaves or results. It leaves every grad() alone.
/// An input that requires no gradient throws; one that y does not reach gets zeros.
std::vector<Tensor> grad(const Tensor& y, const Inputs& inputs,
                         const BackwardOptions& options = {});

/// What one Operator's backward did.
struct Step {
  std::string op;     ///< "Mul", "Expand", "SequenceExpand", ...
  std::string where;  ///< "train.cpp:42", for what was recorded in DebugMode
  std::vector<Tensor> grad_outputs;
  std::vector<Tensor> grad_inputs;  ///< undefined where none was needed
  std::vector<std::vector<int>>
      reduced_axes;              ///< per input, as broadcast_backward_axes counts them
  std::vector<Tensor> finished;  ///< the leaves whose gradient is now complete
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

  /// The count of steps that are still to come.
  size_t remaining() const;

 private:
  std::unique_ptr<detail::Pass> pass_;
};

}  // namespace spool
